#pragma once

#include <array>
#include <bit>

#include "kernels/cpu/buffer.hpp"
#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/stages/half.hpp"

namespace tombola::kernels {

/// Calls `visit(offset, edit)` for each edit of a block, in id order.
template <class Visit>
void for_each_edit(const EditTable::Block& block, const Visit& visit) {
  const Edit* edit = block.edits.data();
  for (int word = 0; word < block_size / 64; ++word) {
    for (std::uint64_t bits = block.present[word]; bits != 0; bits &= bits - 1) {
      visit(word * 64 + std::countr_zero(bits), *edit++);
    }
  }
}

using BlockMask = std::array<std::uint32_t, block_size / 32>;

/// The block's tokens that exist, that the host's mask allows, and that may be on the allowed list.
BlockMask mask_of(const CpuRow& row, std::int32_t block);

/// The host's row as blocks of edited floats, with their maxima and sums. A block is read where it
/// lies unless something has to change in it, and only then copied.
class EditedRow {
 public:
  explicit EditedRow(const Routines& routines) : routines_(routines) {}

  /// With `defer`, the table's edits stay out of the blocks and their maxima until `settle`. They
  /// must then only lower logits.
  void bind(const CpuRow& row, bool defer);

  /// Finds the maxima, and the sums too unless `scale` is 0. Returns false if the row holds a NaN.
  bool read(float scale);

  bool deferred() const { return deferred_ != nullptr; }
  void settle();

  std::int32_t size() const { return row_.vocabulary_size; }
  std::int32_t block_count() const { return maxima_.count; }
  float maximum() const { return maximum_; }

  /// Each block's maximum with the block's last id: a lower bound on its best key.
  Run maxima() const { return maxima_.run(); }

  /// The blocks whose maxima reach a finite `threshold`. The list lasts until the next call.
  std::span<const std::int32_t> blocks_reaching(float threshold);

  /// Whether a key of the block can reach `floor`.
  bool reaches(std::int32_t block, Key floor) const {
    return make_key(maxima_.logits[block], block * block_size) >= floor;
  }

  /// Each block's sum of weights against its own maximum.
  const std::uint64_t* sums(float scale);

  /// Always `block_size` long, and valid until `settle` or `bind`.
  Run block(std::int32_t index);

  /// Of a block that will be wanted soon.
  void prefetch(std::int32_t block) const;

  /// With all the edits, deferred or not.
  float logit(Token token) const {
    const float value =
        copied_[token / block_size] ? copy_[token] : load_logit(row_.logits, row_.dtype, token);
    return deferred() ? row_.rule.apply(value, deferred_->get(token)) : value;
  }

 private:
  const void* source(std::int32_t block) const;
  bool must_copy(std::int32_t block) const;
  bool copy(std::int32_t block);
  float scan(float scale);

  const Routines& routines_;
  CpuRow row_;
  const EditTable* deferred_ = nullptr;
  bool copy_all_ = false;
  float maximum_ = 0;
  float sums_scale_ = 0;
  TokenList maxima_;  ///< Padded to whole blocks.
  TokenList found_;
  Buffer<std::uint64_t> sums_;
  Buffer<float> copy_;
  Buffer<bool> copied_;
};

}  // namespace tombola::kernels
