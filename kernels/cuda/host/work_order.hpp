#pragma once

#include "kernels/cuda/host/resources.hpp"

namespace tombola::kernels::cuda {

/// Keeps a back end's work in the order of its calls. Only the draw has to run on the host's
/// stream. The rest runs on a stream of ours, beside the forward pass, and events join the two.
///
/// A recorded array step changes slots whenever the host replays it, which no event of ours marks.
/// So once there is one, everything runs on the host's stream.
class WorkOrder {
 public:
  cudaError_t create();

  cudaStream_t ours() const { return ours_.get(); }

  /// The stream for work that need not be in the host's.
  cudaStream_t beside(cudaStream_t host) const { return has_replays_ ? host : ours(); }

  /// Waits for the work so far, since the graph cannot.
  cudaError_t expect_replays();
  bool has_replays() const { return has_replays_; }

  /// Each piece of work lies between these two. `done` is then an event that follows it; it must
  /// not be recorded again but by a later `end`.
  cudaError_t begin(cudaStream_t stream) const;
  cudaError_t end(cudaStream_t stream, cudaEvent_t done = nullptr);

  /// Waits on this thread for all the work so far.
  cudaError_t finish() const;

 private:
  Stream ours_;
  StreamEvent spare_;
  cudaEvent_t latest_ = nullptr;
  bool latest_is_ours_ = true;
  bool has_replays_ = false;
};

}  // namespace tombola::kernels::cuda
