#pragma once

// A fault in a kernel would destroy the host's whole CUDA context, so streams and pointers are
// checked before any launch.

#include <cuda_runtime_api.h>

#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::kernels::cuda {

/// Refuses a stream of another device.
Result<bool> is_capturing(cudaStream_t stream, int device);

/// Refuses that too, and a stream that is capturing a graph.
Status check_stream(cudaStream_t stream, int device);

Status check_step(const DeviceStep& step, const DeviceOptions& options);
Status check_step(const ArrayStep& step, const DeviceOptions& options, bool capturing);

}  // namespace tombola::kernels::cuda
