#pragma once

#include "kernels/cuda/visit.cuh"

namespace tombola::kernels::cuda {

struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case.
};

/// Up to `few_capacity` tokens, in the registers of the lead warp, which answers a query about them
/// without the crew.
class Few {
 public:
  /// `keys` are rank keys. Those that the query leaves out are dropped.
  __device__ Few(const Query& query, const Key* keys, int count) {
#pragma unroll
    for (int i = 0; i < share; ++i) {
      keys_[i] = no_key;
      amounts_[i] = 0;
      if (i * warp_size + lane() >= count) continue;
      const Key key = keys[i * warp_size + lane()];
      keys_[i] = order_key_in(query, key);
      if (keys_[i] != no_key) amounts_[i] = amount_in(query, key);
    }
    __syncwarp();
  }

  /// Quickselect: each round sums what comes before a pivot, and keeps one side.
  __device__ Selected select(Goal goal) {
    const std::uint64_t total = sum_from(1);
    std::uint64_t wanted = goal.amount(total);
    if (total < wanted) return {no_key, total};
    Key reached = no_key;
    for (unsigned round = 1;; ++round) {
      Key mine = no_key;
#pragma unroll
      for (const Key key : keys_) mine = key != no_key ? key : mine;
      const unsigned holders = __ballot_sync(all_lanes, mine != no_key);
      if (holders == 0) return {reached, total};
      // The search starts at a different lane each round, so that a sorted list is no worst case.
      const unsigned start = round * 13 % warp_size;
      const int holder = __ffs(static_cast<int>(__funnelshift_r(holders, holders, start))) - 1;
      const Key pivot = __shfl_sync(all_lanes, mine, holder + static_cast<int>(start));
      const std::uint64_t sum = sum_from(pivot);
      const bool enough = sum >= wanted;
      if (enough) {
        reached = pivot;
      } else {
        wanted -= sum;
      }
#pragma unroll
      for (Key& key : keys_) key = (enough ? key > pivot : key < pivot) ? key : no_key;
    }
  }

  /// Writes the order keys, best first, and returns their number.
  __device__ int sort_into(Key* out) const {
    int places[share] = {};
    int count = 0;
#pragma unroll
    for (const Key mine : keys_) {
      unsigned holders = __ballot_sync(all_lanes, mine != no_key);
      count += __popc(holders);
#pragma unroll 1
      for (; holders != 0; holders &= holders - 1) {
        const Key other = __shfl_sync(all_lanes, mine, __ffs(static_cast<int>(holders)) - 1);
#pragma unroll
        for (int i = 0; i < share; ++i) places[i] += other > keys_[i] ? 1 : 0;
      }
    }
#pragma unroll
    for (int i = 0; i < share; ++i) {
      if (keys_[i] != no_key) out[places[i]] = keys_[i];
    }
    __syncwarp();
    return count;
  }

 private:
  static constexpr int share = few_capacity / warp_size;

  __device__ std::uint64_t sum_from(Key last) const {
    std::uint64_t sum = 0;
#pragma unroll
    for (int i = 0; i < share; ++i) sum += keys_[i] >= last ? amounts_[i] : 0;
    return warp_sum_narrow(sum);
  }

  Key keys_[share];
  std::uint64_t amounts_[share];
};

}  // namespace tombola::kernels::cuda
