#pragma once

#include "kernels/cuda/launch.hpp"

namespace tombola::kernels::cuda {

/// Plans a row's first scan and its fast path. A row whose summary is too large for shared memory
/// gets no fast path.
void plan_opening(const RowSource& source, bool summary_is_shared, RowDescriptor& descriptor);

}  // namespace tombola::kernels::cuda
