#include <cuda_runtime_api.h>

namespace tombola::testing {
namespace {

__global__ void fault() { __trap(); }

}  // namespace

void launch_fault(cudaStream_t stream) { fault<<<1, 1, 0, stream>>>(); }

}  // namespace tombola::testing
