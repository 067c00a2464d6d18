#pragma once

// What passes between a slot and the host, outside steps.

#include "kernels/cuda/slots/state.hpp"

namespace tombola::kernels::cuda {

/// A change to one slot. Its lists lie in an array of words that a batch of updates shares.
struct alignas(16) SlotUpdate {
  enum class Kind : std::uint8_t {
    clear,
    load,     ///< A new sequence takes the slot.
    append,   ///< The sequence gains `tokens`, which are at most a step's.
    replace,  ///< It keeps its first `kept` tokens, and `tokens` follow.
  };

  struct Words {
    std::int64_t first = 0;
    std::int32_t count = 0;
  };

  Kind kind = Kind::clear;
  std::int32_t slot = 0;
  EntryStatus failure = EntryStatus::ok;  ///< What a cleared slot answers, if not `no_sequence`.
  Steering steering;
  std::int32_t kept = 0;
  Words tokens;

  // For `load` and `replace`.
  Cursor cursor;  ///< Without `run_start`, which the device finds.
  Words matches;  ///< `SlotHistory::stored_match` from distance 0 on.

  // For `load`.
  SlotRules rules;
  Words lists;        ///< The slot's first words.
  Words fixed_edits;  ///< Three words each: the token, and its `TableEntry`.
};

/// What a slot's sequence has come to, for a host that has not heard of its latest steps.
struct SlotExport {
  static constexpr std::int32_t capacity = 8192;

  EntryStatus failure = EntryStatus::ok;
  Steering steering;
  std::int32_t count = 0;  ///< If `tokens` is full, there may be more.
  std::array<Token, capacity> tokens{};
};

}  // namespace tombola::kernels::cuda
