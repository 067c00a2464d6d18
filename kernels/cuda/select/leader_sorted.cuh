#pragma once

// How the leader answers from a list that is short enough to have been sorted.

#include "kernels/cuda/select/narrow.cuh"

namespace tombola::kernels::cuda::leader {

/// If the answer lies among the best tokens, a list of those may do without covering the query.
__device__ inline bool asks_for_prefix(const Query& query, Goal goal) {
  return query.order == Order::rank && goal.kind == Goal::Kind::amount;
}

/// Walks the sorted rank keys, and returns the one that reaches the goal.
template <class Amount>
__device__ inline Selected walk(const Key* sorted, Goal goal, const Amount& amount_of) {
  constexpr int share = few_capacity / warp_size;
  std::uint64_t sums[share];
  std::uint64_t mine = 0;
#pragma unroll
  for (int i = 0; i < share; ++i) mine += sums[i] = amount_of(sorted[lane() * share + i]);
  const std::uint64_t total = warp_sum_narrow(mine);
  accumulate(sums);
  const int index = first_reaching(sums, goal.amount(total));
  return {index < share * warp_size ? sorted[index] : no_key, total};
}

/// Answers a query in rank or id order from the sorted list.
/// `amount_of(key, survives)` gives the amount of a listed key, which is 0 unless it survives.
template <class Amount>
__device__ inline Selected select_sorted(const Query& query, Goal goal, const Amount& amount_of) {
  const Key* const sorted = query.order == Order::id ? workspace().by_id : workspace().by_order;
  const KeyRange survivors = query.survivors;
  const auto amount = [&](Key key) { return amount_of(key, survivors.contains(key)); };
  Selected selected = walk(sorted, goal, amount);
  if (query.order == Order::id && selected.key != no_key) {
    selected.key = make_key(0, token_of(selected.key));
  }
  return selected;
}

/// The same for a count or a weight, if the list has the answer, or else `nan_key`. Its keys are
/// every token from `floor` up.
__device__ inline Key select_if_sorted(const Query& query, Goal goal, Key floor) {
  const bool prefix = asks_for_prefix(query, goal);
  const bool covered = floor <= query.survivors.last;
  bool serves = covered || prefix;
  Key key = no_key;
  if (query.measure == Measure::count) {
    const Key* const sorted = workspace().by_order;
    serves = prefix && sorted[0] <= query.survivors.first;
    key = goal.value <= few_capacity ? sorted[goal.value - 1] : no_key;
    if (key < query.survivors.last) key = no_key;
  } else {
    key = select_sorted(query, goal, [&](Key listed, bool survives) {
            return quick_weight(query.weigher, survives ? value_of(listed) : -infinity);
          }).key;
  }
  return serves && (key != no_key || covered) ? key : nan_key;
}

/// How many keys of the sorted list are in a range.
__device__ inline int count_sorted(KeyRange range) {
  int count = 0;
#pragma unroll
  for (int i = 0; i < few_capacity; i += warp_size) {
    count += range.contains(workspace().by_order[i + lane()]) ? 1 : 0;
  }
  return __reduce_add_sync(all_lanes, count);
}

}  // namespace tombola::kernels::cuda::leader
