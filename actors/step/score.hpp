#pragma once

#include <span>

#include "actors/step/waits.hpp"

namespace tombola::actors {

/// Fills in an event for each token, with the samplers' help if the work pays for it. The loop has
/// `slots` slots of its own, which may reply meanwhile.
void score_on_cpu(const kernels::ScoreInput& input, std::span<Event> events, Dispatcher& dispatcher,
                  Waits& waits, std::size_t slots);

}  // namespace tombola::actors
