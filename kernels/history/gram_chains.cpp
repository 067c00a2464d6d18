#include "kernels/history/gram_chains.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tombola::kernels {

GramChains::GramChains(const Tokens& tokens, std::int32_t gram_length, std::int32_t first,
                       std::int32_t end)
    : gram_length_(gram_length), first_(first), previous_(std::max(0, end - first)) {
  if (!previous_.empty()) rehash(tokens);
}

void GramChains::push(const Tokens& tokens) {
  push_tightly(previous_, none);
  if (previous_.size() > 2 * heads_.size()) {
    rehash(tokens);
  } else {
    link(tokens, first_ + static_cast<std::int32_t>(previous_.size()) - 1);
  }
}

void GramChains::pop(const Tokens& tokens) {
  const std::int32_t last = first_ + static_cast<std::int32_t>(previous_.size()) - 1;
  heads_[bucket(tokens, last)] = previous_.back();
  previous_.pop_back();
}

std::size_t GramChains::bucket(const Tokens& tokens, std::int32_t position) const {
  std::uint64_t hash = 0;
  for (std::int32_t back = 0; back < gram_length_; ++back) {
    const auto token = static_cast<std::uint64_t>(tokens[position - back]);
    hash = (std::rotl(hash, 29) + token + 1) * 0x9E3779B97F4A7C15;
  }
  return ((hash >> 32) * heads_.size()) >> 32;
}

void GramChains::link(const Tokens& tokens, std::int32_t position) {
  previous_[position - first_] = std::exchange(heads_[bucket(tokens, position)], position);
}

void GramChains::rehash(const Tokens& tokens) {
  constexpr std::size_t least_heads = 32;
  heads_.assign(std::max(least_heads, std::bit_ceil(previous_.size()) / 2), none);
  const std::int32_t end = first_ + static_cast<std::int32_t>(previous_.size());
  for (std::int32_t position = first_; position < end; ++position) link(tokens, position);
}

}  // namespace tombola::kernels
