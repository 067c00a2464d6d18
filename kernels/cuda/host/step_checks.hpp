#pragma once

#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::kernels::cuda {

/// Refuses a step whose pointers or stream would fault the device. A fault would take down the
/// host's whole CUDA context, and every request with it. The device must be current.
Status check_step(const DeviceStep& step, const DeviceOptions& options);

}  // namespace tombola::kernels::cuda
