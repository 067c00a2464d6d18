#include "kernels/history/gram_index.hpp"

#include <numeric>

namespace tombola::kernels {

GramIndex::GramIndex(std::span<const Token> prompt, std::int32_t gram_length, std::int32_t first,
                     WorkMeter& work)
    : gram_length_(gram_length) {
  const auto end = static_cast<std::int32_t>(prompt.size());
  if (end <= first) return;
  positions_.resize(end - first);
  const std::size_t buckets = gram_bucket_count(positions_.size());
  starts_.resize(buckets + 1);
  work.for_range(first, end, [&](std::int32_t position) {
    ++starts_[gram_bucket(prompt, position, gram_length, buckets)];
  });
  // Each bucket is filled from its end.
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  work.for_range(first, end, [&](std::int32_t position) {
    positions_[--starts_[gram_bucket(prompt, position, gram_length, buckets)]] = position;
  });
}

}  // namespace tombola::kernels
