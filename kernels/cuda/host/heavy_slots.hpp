#pragma once

#include <vector>

#include "kernels/cuda/host/slot_updates.hpp"
#include "kernels/cuda/slots/step.hpp"

namespace tombola::kernels::cuda {

/// Follows which slots hold heavy sequences. That decides only how a step's rows are spread over
/// the GPU, and never a result.
class HeavySlotTracker {
 public:
  explicit HeavySlotTracker(std::int32_t slots) : is_heavy_(slots) {}

  void update(const SlotUpdates& updates);

  /// Empty if there are more than it can hold.
  const HeavySlots& few() const { return few_; }

 private:
  std::vector<bool> is_heavy_;
  HeavySlots few_;
};

}  // namespace tombola::kernels::cuda
