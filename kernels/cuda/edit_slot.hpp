#pragma once

// The edits of a row, as they lie on a device.

#include "kernels/stages/edit.hpp"

namespace tombola::kernels::cuda {

/// What a sequence keeps for each token from step to step.
struct alignas(8) TableEntry {
  float bias = 0;
  std::uint32_t marks = 0;  ///< As in `Edit`, except that a count implies `seen`.
};

/// The edits that hold for one position only take a word for each token: the bits of DRY's penalty,
/// or one of these. The largest word wins.
inline constexpr std::uint32_t planned_ban = 0x7F800000;
inline constexpr std::uint32_t planned_force = planned_ban + 1;

/// An item of a list of a row's edits, in which those of each block follow each other by id.
struct alignas(16) ListedEdit {
  static constexpr int rank_bits = 8;

  std::uint32_t token_and_rank = 0;  ///< The low bits count the block's items before this one.
  Edit edit;

  TOMBOLA_SHARED Token token() const { return static_cast<Token>(token_and_rank >> rank_bits); }
  TOMBOLA_SHARED int rank() const { return static_cast<int>(token_and_rank % (1U << rank_bits)); }
};

inline constexpr std::int32_t most_listed_edits = 8192;

/// A small vocabulary gets a shorter list, which saves memory. Its rows take little time without.
TOMBOLA_SHARED std::int32_t listed_edits_capacity(std::int32_t vocabulary_size) {
  return smaller(vocabulary_size / 16 + 1024, most_listed_edits);
}

/// All arrays have an item for each token. The positions of a draft share their sequence's `table`,
/// and have the other arrays to themselves.
struct EditSlot {
  const std::uint32_t* marked = nullptr;  ///< A bit for each token that may have an edit.
  const TableEntry* table = nullptr;
  const std::uint32_t* planned = nullptr;      ///< Null if it holds only zeros.
  const std::int8_t* count_changes = nullptr;  ///< What the draft so far adds to the counts.
  std::uint32_t kept_marks = 0;                ///< Lacks `held_back` once that has lapsed.
  bool bias_is_late = false;                   ///< See `kernels::bias_is_late`.

  TOMBOLA_SHARED Edit at(Token token) const {
#ifdef __CUDA_ARCH__
    // These say that the memory is global, and keep the entry's two words in one request.
    const uint2 both = __ldca(reinterpret_cast<const uint2*>(table + token));
    const TableEntry entry{__uint_as_float(both.x), both.y};
    const std::uint32_t word = planned != nullptr ? __ldca(planned + token) : 0;
    const int change = count_changes != nullptr ? __ldca(count_changes + token) : 0;
#else
    const TableEntry entry = table[token];
    const std::uint32_t word = planned != nullptr ? planned[token] : 0;
    const int change = count_changes != nullptr ? int{count_changes[token]} : 0;
#endif
    std::uint32_t marks = (entry.marks & kept_marks) + static_cast<std::uint32_t>(change);
    if ((marks & Edit::count_mask) != 0) marks |= Edit::seen;
    // A forced token ignores its ban, and a banned one its penalty.
    if (word >= planned_ban) marks |= word == planned_force ? Edit::forced : Edit::banned;
    if (bias_is_late) return {0, entry.bias, marks};
    return {entry.bias, same_bits<float>(word), marks};
  }
};

}  // namespace tombola::kernels::cuda
