#pragma once

#include "kernels/cuda/launch.hpp"

namespace tombola::kernels::cuda {

/// How a row's first scan goes, and whether the shortcut (shortcut.cuh) follows it.
void plan_opening(const RowSource& source, RowOrders& orders);

}  // namespace tombola::kernels::cuda
