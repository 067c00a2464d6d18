#include "kernels/cuda/host/heavy_slots.hpp"

#include "kernels/cuda/fast/plan.hpp"

namespace tombola::kernels::cuda {

void HeavySlotTracker::update(const SlotUpdates& updates) {
  bool has_changed = false;
  const auto set = [&](std::int32_t slot, bool heavy) {
    has_changed = has_changed || is_heavy_[slot] != heavy;
    is_heavy_[slot] = heavy;
  };
  for (const SlotUpdate& clear : updates.clears()) set(clear.slot, false);
  for (const SlotUpdate& change : updates.changes()) {
    if (change.kind != SlotUpdate::Kind::load) continue;
    set(change.slot, change.rules.is_placed && is_heavy(change.rules.program));
  }
  if (!has_changed) return;

  few_.count = 0;
  for (std::int32_t slot = 0; slot < std::ssize(is_heavy_); ++slot) {
    if (!is_heavy_[slot]) continue;
    if (few_.count == HeavySlots::most) {
      few_.count = 0;
      return;
    }
    few_.slots.at(few_.count++) = slot;
  }
}

}  // namespace tombola::kernels::cuda
