#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "tombola/request.hpp"

namespace tombola::llama {

/// A sequence's place in the KV cache.
struct Slot {
  std::int32_t id = 0;  ///< llama.cpp's sequence id.
  std::int32_t length = 0;
  std::int32_t reserved = 0;
};

/// Shares out llama.cpp's few sequence ids and the cells of its cache. A cell that forks share
/// counts for each of them, so a decode within the reservations always finds room.
class Slots {
 public:
  Slots(std::int32_t count, std::int32_t cells) : free_cells_(cells) {
    for (std::int32_t id = count - 1; id >= 0; --id) free_ids_.push_back(id);
  }

  Slot* find(SequenceId sequence) {
    const auto found = slots_.find(sequence);
    return found == slots_.end() ? nullptr : &found->second;
  }

  /// The sequence's slot, with room for `length` tokens; or null, with nothing changed.
  Slot* reserve(SequenceId sequence, std::int32_t length) {
    Slot* slot = find(sequence);
    const std::int32_t growth = length - (slot != nullptr ? slot->reserved : 0);
    if (growth > free_cells_ || (slot == nullptr && free_ids_.empty())) return nullptr;
    if (slot == nullptr) {
      slot = &slots_.emplace(sequence, Slot{.id = free_ids_.back()}).first->second;
      free_ids_.pop_back();
    }
    if (growth > 0) {
      slot->reserved = length;
      free_cells_ -= growth;
    }
    return slot;
  }

  /// The sequence must have a slot.
  void release(SequenceId sequence) {
    const Slot slot = slots_.extract(sequence).mapped();
    free_cells_ += slot.reserved;
    free_ids_.push_back(slot.id);
  }

 private:
  std::unordered_map<SequenceId, Slot> slots_;
  std::vector<std::int32_t> free_ids_;
  std::int32_t free_cells_;
};

}  // namespace tombola::llama
