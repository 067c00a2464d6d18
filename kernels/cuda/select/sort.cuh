#pragma once

// How a team sorts a few keys: by comparing each with all the others.

#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

/// Four lanes compare one of a few keys with all the others, two at a time.
inline constexpr int lanes_per_key = 4;
inline constexpr int keys_per_warp = warp_size / lanes_per_key;
/// Such keys are padded with `no_key` to a multiple of this.
inline constexpr int keys_per_round = 8 * lanes_per_key;

/// Calls `visit(index)` for this lane's share of the pairs of `count` keys.
template <class Visit>
__device__ inline void visit_pairs(int count, const Visit& visit) {
  const int mine = lane() % lanes_per_key;
  int first = 0;
#pragma unroll 1
  do {
#pragma unroll
    for (int i = 0; i < keys_per_round / 2; i += lanes_per_key) visit(first / 2 + i + mine);
    first += keys_per_round;
  } while (first < count);
}

template <class T>
__device__ inline T sum_for_key(T mine) {
  mine += __shfl_xor_sync(all_lanes, mine, 1);
  return mine + __shfl_xor_sync(all_lanes, mine, 2);
}

__device__ inline ulonglong2 pair_of(const Key* keys, int index) {
  return reinterpret_cast<const ulonglong2*>(keys)[index];
}

/// With a whole warp.
__device__ inline void clear_few(Key* keys) {
#pragma unroll
  for (int i = 0; i < few_capacity / 2; i += warp_size)
    reinterpret_cast<uint4*>(keys)[i + lane()] = {};
}

/// The leader does this before a pass that may sort.
__device__ inline void prepare_sort() {
  clear_few(workspace().by_order);
  clear_few(workspace().by_id);
  if (lane() == 0) workspace().collected = 0;
}

/// Places each key by counting the keys that come before it.
template <class Team>
__device__ inline void sort_few(const Key* order_keys, const Key* keys, int count) {
#pragma unroll 1
  for (int first = warp_index() * keys_per_warp; first < count;
       first += Team::warps * keys_per_warp) {
    const int index = first + lane() / lanes_per_key;
    const Key mine = order_keys[index];
    unsigned before = 0;
    visit_pairs(count, [&](int pair) {
      const ulonglong2 others = pair_of(order_keys, pair);
      for (const Key other : {others.x, others.y}) {
        if (other > mine) before += 1;
        if (static_cast<unsigned>(other) > static_cast<unsigned>(mine)) before += 1U << 16;
      }
    });
    before = sum_for_key(before);
    // One lane writes each order.
    Key* const out = lane() % 2 == 0 ? workspace().by_order + (before & 0xFFFF)
                                     : workspace().by_id + (before >> 16);
    if (lane() % lanes_per_key < 2 && mine != no_key) *out = keys[index];
  }
}

/// Sorts those of the list's `count` keys that have an order key, which are few. The leader has
/// called `prepare_sort`, and cleared `few_order_keys`.
template <class Team, class OrderKey>
__device__ inline void sort_listed(int count, const OrderKey& order_key_of) {
  Workspace& space = workspace();
  visit_list<Team>(count, [&](Key key) {
    const Key order_key = order_key_of(key);
    if (order_key == no_key) return;
    const int place = add_in_shared(space.collected, 1);
    space.few[place] = key;
    space.few_order_keys[place] = order_key;
  });
  Team::sync();
  sort_few<Team>(space.few_order_keys, space.few, space.collected);
}

}  // namespace tombola::kernels::cuda
