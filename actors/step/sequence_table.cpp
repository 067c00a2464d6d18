#include "actors/step/sequence_table.hpp"

#include <numeric>
#include <utility>

#include "protocol/step_path.hpp"

namespace tombola::actors {
namespace {

/// In a small table too, preprocessors and processor threads may be at work on closed sequences.
constexpr std::size_t spare_slots = 16;

}  // namespace

SequenceTable::SequenceTable(std::int32_t max_sequences)
    : max_sequences_(static_cast<std::size_t>(max_sequences)),
      slots_(2 * max_sequences_ + spare_slots),
      free_(slots_.size()),
      free_on_device_(static_cast<std::size_t>(max_sequences)) {
  for (std::size_t i = 0; i < slots_.size(); ++i) slots_[i].index = static_cast<std::int32_t>(i);
  std::iota(free_.rbegin(), free_.rend(), 0);
  std::iota(free_on_device_.rbegin(), free_on_device_.rend(), 0);
  by_id_.reserve(static_cast<std::size_t>(max_sequences));
}

TOMBOLA_STEP_PATH Slot* SequenceTable::find(SequenceId id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

std::vector<Slot*> SequenceTable::open(std::span<const SequenceId> ids,
                                       std::int64_t state_bytes_each) {
  std::vector<Slot*> opened;
  opened.reserve(ids.size());
  try {
    for (const SequenceId id : ids) {
      Slot& slot = slots_[free_.back()];
      free_.pop_back();
      opened.push_back(&slot);
      slot.id = id;
      slot.open = true;
      slot.state_bytes = state_bytes_each;
      state_bytes_ += state_bytes_each;
      slot.task = std::make_unique<Task>();
      slot.task->slot = slot.index;
      by_id_.emplace(id, &slot);
    }
  } catch (...) {
    for (Slot* slot : opened) {
      close(*slot);
      recycle(*slot);
    }
    throw;
  }
  return opened;
}

void SequenceTable::close(Slot& slot) noexcept {
  by_id_.erase(slot.id);
  slot.open = false;
  state_bytes_ -= std::exchange(slot.state_bytes, 0);
}

void SequenceTable::recycle(Slot& slot) noexcept {
  release_device_slot(slot);
  slot = {.index = slot.index};
  free_.push_back(slot.index);
}

bool SequenceTable::take_device_slot(Slot& slot) noexcept {
  if (free_on_device_.empty()) return false;
  slot.device_slot = free_on_device_.back();
  free_on_device_.pop_back();
  return true;
}

void SequenceTable::release_device_slot(Slot& slot) noexcept {
  if (slot.device_slot != Slot::none) free_on_device_.push_back(slot.device_slot);
  slot.device_slot = Slot::none;
}

}  // namespace tombola::actors
