#include "adapters/simulated/backend.hpp"

namespace tombola::simulated {

Result<std::unique_ptr<Backend>> make_cuda_backend(const SimulatedOptions& /*options*/) {
  return Status{Code::device_error, "cuda_device: this build of Tombola has no CUDA back end"};
}

}  // namespace tombola::simulated
