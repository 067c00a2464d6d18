// Stands in for the CUDA back end in a build without it.

#include "kernels/cuda/device_drawer.hpp"

namespace tombola::kernels {

Result<std::unique_ptr<DeviceDrawer>> DeviceDrawer::create(const DeviceOptions& /*options*/) {
  return Status{Code::device_error, "cuda_device: this build of Tombola has no CUDA back end"};
}

}  // namespace tombola::kernels
