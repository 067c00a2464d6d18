#pragma once

#include <span>

#include "cli/replay/line.hpp"
#include "tombola/runtime.hpp"

namespace tombola::cli {

/// Runs lines of one vocabulary size and one dtype together in one `Sampler`, a batch for each
/// step, and fills in what came of them.
void run_batch(const Runtime& runtime, Memory memory, std::span<Line* const> lines);

}  // namespace tombola::cli
