#pragma once

// How the leader starts the narrowing of a list (narrow.cuh): where it expects the answer.

#include "kernels/cuda/select/leader_list.cuh"
#include "kernels/cuda/select/leader_sorted.cuh"

namespace tombola::kernels::cuda::leader {

__device__ inline KeyRange all_ids() { return {make_key(0, 0), make_key(0, size() - 1)}; }

/// Where the goal of a query in rank or id order is likely to be, in a list from `floor` up.
__device__ inline KeyRange likely_extent(const Query& query, Goal goal, Key best, Key floor) {
  if (query.order == Order::id) return all_ids();
  KeyRange extent = overlap(query.survivors, {best, floor});
  if (query.measure == Measure::weight && goal.kind == Goal::Kind::amount) {
    // The list was made to end soon after the nucleus.
    const float above = value_of(extent.last) + __fdividef(3, query.weigher.scale);
    extent.first = smaller(extent.first, first_key_at(above));
  }
  return extent;
}

__device__ __noinline__ inline Selected narrow_list(Goal goal, KeyRange extent) {
  return narrow_list(goal, extent, [] { begin_pass(PassKind::narrow, false); });
}

}  // namespace tombola::kernels::cuda::leader
