#include "kernels/cuda/host/work_order.hpp"

namespace tombola::kernels::cuda {

cudaError_t WorkOrder::create() {
  int priority = 0;
  cudaStream_t stream = nullptr;
  cudaError_t error = cudaDeviceGetStreamPriorityRange(nullptr, &priority);
  if (error == cudaSuccess) {
    error = cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority);
  }
  ours_.reset(stream);
  return error == cudaSuccess ? create_event(spare_) : error;
}

cudaError_t WorkOrder::expect_replays() {
  has_replays_ = true;
  return finish();
}

cudaError_t WorkOrder::begin(cudaStream_t stream) const {
  if (latest_ == nullptr || (latest_is_ours_ && stream == ours())) return cudaSuccess;
  return cudaStreamWaitEvent(stream, latest_);
}

cudaError_t WorkOrder::end(cudaStream_t stream, cudaEvent_t done) {
  latest_ = done != nullptr ? done : spare_.get();
  latest_is_ours_ = stream == ours();
  return cudaEventRecord(latest_, stream);
}

cudaError_t WorkOrder::finish() const {
  return latest_ != nullptr ? cudaEventSynchronize(latest_) : cudaSuccess;
}

}  // namespace tombola::kernels::cuda
