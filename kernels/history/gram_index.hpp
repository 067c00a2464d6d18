#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <span>
#include <vector>

#include "kernels/history/tokens.hpp"
#include "kernels/history/work_meter.hpp"

namespace tombola::kernels {

/// A power of two, with up to two positions for each.
inline std::size_t gram_bucket_count(std::size_t positions) {
  return positions <= 64 ? 32 : std::bit_ceil(positions) / 2;
}

/// Of the gram that ends at `position`.
template <class Text>
std::size_t gram_bucket(const Text& text, std::int32_t position, std::int32_t gram_length,
                        std::size_t buckets) {
  std::uint64_t hash = 0;
  for (std::int32_t back = 0; back < gram_length; ++back) {
    const auto token = static_cast<std::uint64_t>(text[position - back]);
    hash = (std::rotl(hash, 29) + token + 1) * 0x9E3779B97F4A7C15;
  }
  return ((hash >> 32) * buckets) >> 32;
}

/// The positions of a prompt, grouped by the hash of the gram that ends at each. A group lies in
/// one piece, since a chain through a long prompt would miss the cache at every link.
class GramIndex {
 public:
  /// Holds the positions from `first` on. A whole gram ends at `first`.
  GramIndex(std::span<const Token> prompt, std::int32_t gram_length, std::int32_t first,
            WorkMeter& work);

  /// The positions from `first` on whose gram may equal the last one of `tokens`, latest first.
  std::span<const std::int32_t> candidates(const Tokens& tokens, std::int32_t first) const {
    if (positions_.empty() || tokens.size() - 1 <= first) return {};
    const std::size_t bucket =
        gram_bucket(tokens, tokens.size() - 1, gram_length_, starts_.size() - 1);
    const std::span all(positions_.begin() + starts_[bucket],
                        positions_.begin() + starts_[bucket + 1]);
    if (all.empty() || all.back() >= first) return all;
    return {all.begin(), std::ranges::upper_bound(all, first, std::greater<>())};
  }

  std::size_t memory_bytes() const { return heap_bytes(starts_) + heap_bytes(positions_); }

 private:
  std::int32_t gram_length_;
  std::vector<std::int32_t> starts_;  ///< Of each bucket in `positions_`, and the end of the last.
  std::vector<std::int32_t> positions_;
};

}  // namespace tombola::kernels
