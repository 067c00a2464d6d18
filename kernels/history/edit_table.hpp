#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/stages/edit.hpp"
#include "kernels/stages/weight.hpp"

namespace tombola::kernels {

/// The edits of one sequence, by token. Sparse: it grows with the tokens edited, and a change
/// touches one block of ids.
class EditTable {
 public:
  /// The edits of `block_size` consecutive ids: one for each set bit, in id order.
  struct Block {
    std::array<std::uint64_t, block_size / 64> present{};
    std::vector<Edit> edits;
  };

  explicit EditTable(std::int32_t vocabulary_size) : vocabulary_size_(vocabulary_size) {}

  bool empty() const { return size_ == 0; }
  std::int32_t size() const { return size_; }

  /// Null if no token of the block is edited.
  const Block* block(std::int32_t index) const {
    return blocks_.empty() || blocks_[index].edits.empty() ? nullptr : &blocks_[index];
  }

  /// The default edit if the token has none.
  Edit get(Token token) const;

  /// Null if the token has no edit. Only `set` may make it the default.
  Edit* find(Token token);

  /// The default edit removes the token.
  void set(Token token, const Edit& edit);

  /// Appends every edit, in id order.
  void list(std::vector<EditChange>& edits) const;

  std::size_t memory_bytes() const;

 private:
  std::int32_t vocabulary_size_;
  std::int32_t size_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace tombola::kernels
