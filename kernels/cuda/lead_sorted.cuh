#pragma once

// How the lead answers from a list that is short enough to have been sorted.

#include "kernels/cuda/gather.cuh"

namespace tombola::kernels::cuda::lead {

struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case, if the query measures weight.
};

/// Walks the sorted rank keys, and returns the one that reaches the goal.
template <class Amount>
__device__ inline Selected walk_sorted(const Key* sorted, Goal goal, const Amount& amount_of) {
  static_assert(few_capacity == 4 * warp_size);
  const ulonglong2 left = pair_of(sorted, 2 * lane());
  const ulonglong2 right = pair_of(sorted, 2 * lane() + 1);
  std::uint64_t sums[] = {amount_of(left.x), amount_of(left.y), amount_of(right.x),
                          amount_of(right.y)};
  const std::uint64_t total = warp_sum_narrow(sums[0] + sums[1] + sums[2] + sums[3]);
  accumulate(sums);
  const int index = first_reaching(sums, goal.amount(total));
  return {index < few_capacity ? sorted[index] : no_key, total};
}

/// For a count or a weight, in rank or id order. `nan_key` unless the list, which has every token
/// from `floor` up, has the answer.
__device__ inline Key select_if_sorted(const Query& query, Goal goal, Key floor) {
  const KeyRange survivors = query.survivors;
  const bool prefix = query.order == Order::rank && goal.kind == Goal::Kind::amount;
  const bool covered = floor <= survivors.last;
  const Key* const sorted = query.order == Order::id ? workspace().by_id : workspace().by_order;
  bool serves = covered || prefix;
  Key key = no_key;
  if (query.measure == Measure::count) {
    serves = prefix && sorted[0] <= survivors.first;
    key = goal.value <= few_capacity ? sorted[goal.value - 1] : no_key;
    if (key < survivors.last) key = no_key;
  } else {
    key = walk_sorted(sorted, goal, [&](Key listed) {
            return query.weigher.weight(survivors.contains(listed) ? value_of(listed) : -infinity);
          }).key;
  }
  if (!serves || (key == no_key && !covered)) return nan_key;
  return query.order == Order::id && key != no_key ? make_key(0, token_of(key)) : key;
}

}  // namespace tombola::kernels::cuda::lead
