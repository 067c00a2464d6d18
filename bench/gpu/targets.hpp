#pragma once

#include <optional>
#include <vector>

#include "bench/cell.hpp"

namespace tombola::bench {

/// The `gpu` suite's target for a measured cell. Some are set by `earlier` cells of the same run;
/// if a filter left those out, there is none.
std::optional<Target> gpu_target(const Cell& cell, const std::vector<Cell>& earlier);

/// Whether an earlier f32 cell of the same work was faster by more than noise.
bool is_slower_than_f32(const Cell& cell, const std::vector<Cell>& earlier);

}  // namespace tombola::bench
