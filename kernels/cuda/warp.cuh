#pragma once

// Collectives over a full warp. They use `redux`, which is quicker than CUB's 64-bit shuffles.

#include "kernels/query.hpp"

namespace tombola::kernels::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = ~0U;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_size); }

/// The shuffle tells the compiler that all lanes agree, so it need not guard against divergence.
__device__ inline int warp_index() {
  return __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
}

__device__ inline int lanes_before(unsigned ballot) {
  return __popc(ballot & ((1U << lane()) - 1));
}

/// For values below 2^54.
__device__ inline std::uint64_t warp_sum_narrow(std::uint64_t value) {
  constexpr int bits = 27;
  const auto low = __reduce_add_sync(all_lanes, static_cast<unsigned>(value) & ((1U << bits) - 1));
  const auto high = __reduce_add_sync(all_lanes, static_cast<unsigned>(value >> bits));
  return (std::uint64_t{high} << bits) + low;
}

__device__ inline std::uint64_t warp_sum(std::uint64_t value) {
  constexpr int bits = 54;
  const auto high = __reduce_add_sync(all_lanes, static_cast<unsigned>(value >> bits));
  return (std::uint64_t{high} << bits) + warp_sum_narrow(value & ((std::uint64_t{1} << bits) - 1));
}

__device__ inline Key warp_max(Key key) {
  const auto high = static_cast<unsigned>(key >> 32);
  const unsigned top = __reduce_max_sync(all_lanes, high);
  return (Key{top} << 32) |
         __reduce_max_sync(all_lanes, high == top ? static_cast<unsigned>(key) : 0U);
}

__device__ inline Key warp_min(Key key) { return ~warp_max(~key); }

/// Of a block's weights, eight to a lane.
__device__ inline std::uint64_t warp_sum(SplitInteger mine) {
  const SplitInteger sum{__reduce_add_sync(all_lanes, mine.high),
                         __reduce_add_sync(all_lanes, mine.low)};
  return sum.joined(block_size);
}

/// The sum over this lane and those before it, in the first `lanes` lanes.
template <int lanes = warp_size>
__device__ inline std::uint64_t warp_running_sum(std::uint64_t value) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    const std::uint64_t other = __shfl_up_sync(all_lanes, value, distance);
    if (lane() >= distance) value += other;
  }
  return value;
}

__device__ inline void add_to(Totals& totals, const Totals& other) {
  totals.amount += other.amount;
  totals.moment += other.moment;
  totals.first = larger(totals.first, other.first);
  totals.last = smaller(totals.last, other.last);
  totals.count += other.count;
}

__device__ inline Totals warp_totals(const Totals& mine) {
  return {warp_sum(mine.amount), warp_sum(mine.moment), warp_max(mine.first), warp_min(mine.last),
          __reduce_add_sync(all_lanes, mine.count)};
}

/// Copies an object a word to a lane. The caller synchronises.
template <class T>
__device__ inline void warp_copy(T& to, const T& from) {
  static_assert(sizeof(T) % 8 == 0 && alignof(T) >= 8);
#pragma unroll
  for (int word = 0; word < static_cast<int>(sizeof(T) / 8); word += warp_size) {
    const int mine = word + lane();
    if (mine < static_cast<int>(sizeof(T) / 8)) {
      std::memcpy(static_cast<std::byte*>(__builtin_assume_aligned(&to, 8)) + 8 * mine,
                  static_cast<const std::byte*>(__builtin_assume_aligned(&from, 8)) + 8 * mine, 8);
    }
  }
}

}  // namespace tombola::kernels::cuda
