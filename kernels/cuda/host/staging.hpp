#pragma once

// What a call puts into pinned memory, which the device reads from and writes to. Each function
// lays its data out with an allocator, and writes it unless that only measures.

#include <vector>

#include "kernels/cuda/host/memory_layout.hpp"
#include "kernels/cuda/host/slot_updates.hpp"
#include "kernels/cuda/slots/step.hpp"

namespace tombola::kernels::cuda {

struct StagedUpdates {
  const SlotUpdate* clears = nullptr;
  const SlotUpdate* changes = nullptr;
  const std::uint32_t* words = nullptr;
};

StagedUpdates stage(const SlotUpdates& updates, BumpAllocator& allocator);

/// Returns the step with copies in place of the integers that lie in host memory.
ArrayStep stage(ArrayStep step, BumpAllocator& allocator);

/// A listed step, and the room for its results.
class StagedStep {
 public:
  void stage(const DeviceStep& step, const DeviceState& state, BumpAllocator& allocator);

  const ListedStep& listed() const { return listed_; }

  /// By the row's place in the `DeviceStep`.
  const DrawResult& result(std::int32_t row) const;
  const TokenLogprob* top_logprobs(std::int32_t row) const { return listed_.rows[row].report.top; }
  std::span<std::byte> download(std::int32_t index) const { return downloads_[index]; }

  /// Whether the device wrote the first result.
  bool was_run() const { return listed_.rows[0].report.result->code != Code::internal_error; }

 private:
  ListedStep listed_;
  std::vector<Outputs> event_outputs_;  ///< The rows' own, whose buffers the device cannot reach.
  std::vector<std::span<std::byte>> downloads_;
  std::size_t mask_words_ = 0;
};

}  // namespace tombola::kernels::cuda
