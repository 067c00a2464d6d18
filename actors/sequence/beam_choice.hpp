#pragma once

#include "actors/sequence/parcel.hpp"

namespace tombola::actors {

/// A beam of the group that travels with `first`.
inline Parcel& beam_of(Parcel& first, std::size_t beam) {
  return beam == 0 ? first : *first.siblings[beam - 1];
}

/// Chooses among the drawn rows of the live beams, forks and commits. It leaves one event for the
/// host in each beam's parcel; all have a `finish` if the search is over or has failed.
void choose_beams(Parcel& first) noexcept;

/// Replaces the beam's events with this error.
void refuse_beam(Parcel& beam, const Status& status) noexcept;

}  // namespace tombola::actors
