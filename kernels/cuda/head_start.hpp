#pragma once

#include "kernels/cuda/launch.hpp"

namespace tombola::kernels::cuda {

/// How a row's first scan goes, and what follows it at once. That is nothing unless the row's
/// summary is in shared memory.
void plan_opening(const RowSource& source, bool summary_is_shared, RowOrders& orders);

}  // namespace tombola::kernels::cuda
