#pragma once

#include <memory>
#include <span>
#include <vector>

#include "actors/system/executor.hpp"
#include "kernels/sequence/cpu_row.hpp"

namespace tombola::actors {

/// Fills in an event for each token, with the samplers' help if the work pays for it.
void score_on_cpu(Executor& executor, const kernels::ScoreInput& order, std::span<Event> events);

}  // namespace tombola::actors
