#pragma once

#include <vector>

#include "kernels/cuda/host/device_backend.hpp"
#include "kernels/cuda/host/resources.hpp"
#include "kernels/cuda/launch.hpp"

namespace tombola::kernels::cuda {

/// All of a backend's device memory.
class DeviceArrays {
 public:
  Status allocate(const DeviceOptions& options, cudaStream_t stream);

  const StepOnDevice& step() const { return step_; }
  EditSlot slot(std::int32_t index) const;
  std::uint32_t* mask(std::int32_t row) const;

 private:
  std::size_t lay_out(const DeviceOptions& options, std::byte* memory);

  DeviceMemory memory_;
  StepOnDevice step_;
  std::uint32_t* masks_ = nullptr;
  EditSlot slots_;
};

/// The pinned memory of one step, which the device reads its descriptors from and writes its
/// results to.
class Staging {
 public:
  /// Makes room for a steady step of the largest size.
  Status reserve(const DeviceOptions& options);

  /// The device must be done with the step before. The memory grows if the step needs it, as when
  /// long prompts join.
  Status fill(const DeviceStep& step, const DeviceArrays& arrays);

  const StagedRow* rows() const { return rows_; }
  std::int32_t chain_count() const { return chain_count_; }

  /// By the row's place in the `DeviceStep`.
  const DrawResult& result(std::int32_t row) const;
  const TokenLogprob* top_logprobs(std::int32_t row) const { return tops_[row]; }

  /// Whether the device wrote the first result.
  bool was_run() const { return results_[0].code != Code::internal_error; }

 private:
  /// A row's outputs in pinned memory, and the event's buffers that they are for.
  struct EventOutputs {
    const Outputs* staged = nullptr;
    std::int32_t* event_mask = nullptr;
    float* named_logprobs = nullptr;
  };

  Status grow(std::size_t bytes);
  std::size_t lay_out(const DeviceStep& step, const DeviceArrays& arrays, std::byte* memory);

  /// The last is in use. The others are kept, because freeing one would wait for the device.
  std::vector<PinnedMemory> buffers_;
  std::size_t capacity_ = 0;
  StagedRow* rows_ = nullptr;
  DrawResult* results_ = nullptr;
  std::vector<const TokenLogprob*> tops_;
std::vector<EventOutputs> outputs_;
std::size_t mask_words_ = 0;
  std::int32_t chain_count_ = 0;
};

}  // namespace tombola::kernels::cuda
