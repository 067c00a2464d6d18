#pragma once

#include "bench/suite.hpp"
#include "bench/timing.hpp"

namespace tombola::bench {

/// What the gumbel draw and the outputs for reinforcement learning add to a row, up to its event.
void run_option_cells(Run& run, bool scalar, Rounds rounds);

}  // namespace tombola::bench
