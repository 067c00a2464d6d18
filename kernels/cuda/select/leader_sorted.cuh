#pragma once

// How the leader answers from a list that is short enough to have been sorted.

#include "kernels/cuda/select/sort.cuh"

namespace tombola::kernels::cuda::leader {

struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case, if the query measures weight.
};

/// If the answer lies among the best tokens, a list of those may do without covering the query.
__device__ inline bool asks_for_prefix(const Query& query, Goal goal) {
  return query.order == Order::rank && goal.kind == Goal::Kind::amount;
}

/// Walks `32 * share` sorted rank keys, and returns the one that reaches the goal.
template <int share, class Amount>
__device__ inline Selected walk(const Key* sorted, Goal goal, const Amount& amount_of) {
  std::uint64_t sums[share];
  std::uint64_t mine = 0;
#pragma unroll
  for (int i = 0; i < share; ++i) mine += sums[i] = amount_of(sorted[lane() * share + i]);
  const std::uint64_t total = warp_sum_narrow(mine);
  accumulate(sums);
  const int index = first_reaching(sums, goal.amount(total));
  return {index < share * warp_size ? sorted[index] : no_key, total};
}

template <class Amount>
__device__ inline Selected walk_sorted(const Key* sorted, int count, Goal goal,
                                       const Amount& amount_of) {
  constexpr int share = few_capacity / warp_size;
  return count <= few_capacity / 2 ? walk<share / 2>(sorted, goal, amount_of)
                                   : walk<share>(sorted, goal, amount_of);
}

/// For a count or a weight, in rank or id order. `nan_key` unless the list, whose `count` keys
/// are every token from `floor` up, has the answer.
__device__ inline Key select_if_sorted(const Query& query, Goal goal, Key floor, int count) {
  const KeyRange survivors = query.survivors;
  const bool prefix = asks_for_prefix(query, goal);
  const bool covered = floor <= survivors.last;
  const Key* const sorted = query.order == Order::id ? workspace().by_id : workspace().by_order;
  bool serves = covered || prefix;
  Key key = no_key;
  if (query.measure == Measure::count) {
    serves = prefix && sorted[0] <= survivors.first;
    key = goal.value <= few_capacity ? sorted[goal.value - 1] : no_key;
    if (key < survivors.last) key = no_key;
  } else {
    key = walk_sorted(sorted, count, goal, [&](Key listed) {
            return query.weigher.weight(survivors.contains(listed) ? value_of(listed) : -infinity);
          }).key;
  }
  if (!serves || (key == no_key && !covered)) return nan_key;
  return query.order == Order::id && key != no_key ? make_key(0, token_of(key)) : key;
}

}  // namespace tombola::kernels::cuda::leader
