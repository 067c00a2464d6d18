// Stands in for the CUDA back end in a build without it.

#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::kernels {

Result<std::unique_ptr<DeviceBackend>> DeviceBackend::create(const DeviceOptions& /*options*/) {
  return Status{Code::device_error, "cuda_device: this build of Tombola has no CUDA back end"};
}

}  // namespace tombola::kernels
