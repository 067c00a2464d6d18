#pragma once

#include <chrono>
#include <cstdint>

#include "bench/actors/stepper.hpp"
#include "bench/suite.hpp"

namespace tombola::bench {

// In the host's loop.
void batch_one_cells(Run& run);
void scaling_cells(Run& run);

// In our loop.
void overlap_cell(Run& run);
void isolation_cell(Run& run);
void half_batch_cells(Run& run);

// What the host pays besides its steps.
void admission_cells(Run& run);
void idle_cell(Run& run);
void memory_cells(Run& run);

/// Adds llama.cpp's chain on `threads` threads as the peer of `ours`, if the build has it.
void compare_with_llama_pool(Cell& cell, Stepper& ours, std::int32_t threads);

/// The processor time of all threads while this one sleeps, in percent of a core.
double idle_percent(std::chrono::milliseconds duration);

}  // namespace tombola::bench
