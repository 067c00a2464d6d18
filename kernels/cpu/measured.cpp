#include "kernels/cpu/measured.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

namespace tombola::kernels {
namespace {

constexpr int max_bucket_bits = 8;

}  // namespace

void Measured::reserve(std::int32_t capacity) {
  keys_.reserve(capacity);
  amounts_.reserve(capacity);
}

void Measured::take(const Run& run, const Query& query) {
  routines_.measure(run, query, keys_.data(), amounts_.data());
  count_ = static_cast<std::size_t>(run.count);
}

std::uint64_t Measured::total() const { return std::reduce(amounts().begin(), amounts().end()); }

// A radix select: each round spreads the keys that are left over buckets and keeps one bucket. A
// comparison sort would mispredict a branch for every other key.
Key Measured::select(std::uint64_t wanted) {
  Key* const keys = keys_.data();
  std::uint64_t* const amounts = amounts_.data();
  std::size_t count = std::exchange(count_, 0);
  std::array<std::uint64_t, (1U << max_bucket_bits) + 1> buckets;
  while (true) {
    // One less than `no_key` wraps round, so such entries affect neither end.
    Key first = no_key;
    Key before_last = nan_key;
    for (std::size_t i = 0; i < count; ++i) {
      first = larger(first, keys[i]);
      before_last = smaller(before_last, keys[i] - 1);
    }
    if (first == no_key) return no_key;

    const Key span = first - (before_last + 1);
    const int bits = smaller(static_cast<int>(std::bit_width(count)), max_bucket_bits);
    const int shift = larger(static_cast<int>(std::bit_width(span)) - bits, 0);
    const std::size_t used = (span >> shift) + 1;
    std::fill_n(buckets.begin(), used + 1, 0);
    for (std::size_t i = 0; i < count; ++i) {
      buckets[smaller<std::size_t>((first - keys[i]) >> shift, used)] += amounts[i];
    }

    std::size_t chosen = 0;
    for (; chosen < used && buckets[chosen] < wanted; ++chosen) wanted -= buckets[chosen];
    if (chosen == used) return no_key;
    if (shift == 0) return first - chosen;

    std::size_t kept = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if ((first - keys[i]) >> shift != chosen) continue;
      keys[kept] = keys[i];
      amounts[kept++] = amounts[i];
    }
    if (kept == 1) return keys[0];
    count = kept;
  }
}

}  // namespace tombola::kernels
