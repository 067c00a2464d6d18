#pragma once

// How the leader makes a list that holds enough of the best tokens, and no more than it must.

#include "kernels/cuda/passes.cuh"

namespace tombola::kernels::cuda::leader {

__device__ inline Pass& pass() { return workspace().pass; }
__device__ inline RowState& state() { return workspace().state; }
__device__ inline int size() { return pass().scan.row.size; }

/// A floor with about `count` tokens above it, or `no_key` if the list cannot hold that many.
__device__ __noinline__ inline Key floor_for_count(std::int32_t count) {
  if (count > list_capacity) return no_key;
  clear_tally();
  write_once([&] { pass().goal.value = count; });
  run_pass(PassKind::count_maxima);
  const float lowest = lowest_maximum();
  return floor_of_counted(depths_of_maxima(value_of(state().scan_best), lowest), lowest, count);
}

/// A lower floor, after a list whose mass, `listed`, fell short of a goal. The mass under a floor
/// shrinks with about the cube root of the floor's weight, or faster.
__device__ __noinline__ inline Key floor_for_mass(std::uint64_t goal, std::uint64_t listed) {
  const std::uint64_t mass = larger(state().row_mass, goal);
  const float excess = static_cast<float>(mass - listed) / static_cast<float>(mass - goal + 1);
  const float bits = 3 * __log2f(excess) + 0.3F;
  if (static_cast<float>(pass().list_count) * quick_exp2(bits / 2) > list_capacity) return no_key;
  const float depth = __fdividef(bits, pass().query.weigher.scale);
  return last_key_at(fmaxf(__fsub_rd(value_of(state().list_floor), depth), -FLT_MAX));
}

/// Makes the list hold every token from `floor` up, if they fit.
__device__ __noinline__ inline bool gather(Key floor) {
  floor = larger(floor, last_key_at(-FLT_MAX));
  if (floor <= state().crowded_at) return false;
  write_once([&] { pass().floor = floor; });
  prepare_gather();
  run_pass(PassKind::gather);
  return pass().list_count <= list_capacity;
}

/// Whether the list holds, or can be made to hold, all the tokens of the pass's query.
__device__ inline bool cover() {
  const Key last = pass().query.survivors.last;
  return state().list_floor <= last || gather(last);
}

/// The best key of a list that has just been gathered, or `no_key` if it has only holes.
__device__ inline Key best_in_list() {
  return state().list_is_sorted ? workspace().by_order[0] : best_of_warps<Workers>();
}

/// Answers the pass's query from a list that is not sorted in its order.
__device__ inline Selected narrow_list(Goal goal, KeyRange extent) {
  write_once([&] {
    pass().goal = goal;
    pass().extent = extent;
  });
  run_pass(PassKind::narrow);
  return workspace().selected;
}

/// Has the whole cluster read the row in tiles for the pass's query. Returns the number of warps.
__device__ inline int sweep_row(PassKind kind) {
  write_once([] {
    note_top_of_sweep(state().best);
    note_no_list();
  });
  run_pass(kind, true);
  return cluster_size() * cta_warps - 1;
}

}  // namespace tombola::kernels::cuda::leader
