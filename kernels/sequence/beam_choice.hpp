#pragma once

#include <span>

#include "kernels/sequence/beam_search.hpp"
#include "kernels/sequence/row.hpp"

namespace tombola::kernels {

/// Chooses among the drawn rows of the live beams, forks and commits. It leaves one event for the
/// host with each beam; all have a `finish` if the search is over or has failed.
void choose_beams(BeamSearch& search, std::span<SequenceRow* const> beams) noexcept;

/// Replaces the beam's events with this error.
void refuse_beam(SequenceRow& beam, const Status& status) noexcept;

}  // namespace tombola::kernels
