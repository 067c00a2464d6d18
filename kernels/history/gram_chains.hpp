#pragma once

#include <vector>

#include "kernels/history/tokens.hpp"

namespace tombola::kernels {

/// Hash chains over a growing run of positions, keyed by the gram of tokens that ends at each.
class GramChains {
 public:
  static constexpr std::int32_t none = -1;

  /// The run begins empty. A whole gram ends at `first`.
  GramChains(std::int32_t gram_length, std::int32_t first)
      : gram_length_(gram_length), first_(first) {}

  /// Adds the next position, or removes the last.
  void push(const Tokens& tokens);
  void pop(const Tokens& tokens);

  std::int32_t first() const { return first_; }

  /// The latest position whose gram may equal the one that ends at `position`, or `none`.
  std::int32_t head(const Tokens& tokens, std::int32_t position) const {
    return heads_.empty() ? none : heads_[bucket(tokens, position)];
  }

  std::int32_t previous(std::int32_t position) const { return previous_[position - first_]; }

  std::size_t memory_bytes() const { return heap_bytes(heads_) + heap_bytes(previous_); }

 private:
  std::size_t bucket(const Tokens& tokens, std::int32_t position) const;
  void link(const Tokens& tokens, std::int32_t position);
  void rehash(const Tokens& tokens);

  std::int32_t gram_length_;
  std::int32_t first_;
  std::vector<std::int32_t> heads_;
  std::vector<std::int32_t> previous_;
};

}  // namespace tombola::kernels
