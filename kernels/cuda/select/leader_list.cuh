#pragma once

// How the leader makes a list that holds enough of the best tokens, and no more than it must.

#include "kernels/cuda/passes.cuh"

namespace tombola::kernels::cuda::leader {

__device__ inline Pass& pass() { return workspace().pass; }
__device__ inline RowState& state() { return workspace().state; }
__device__ inline int size() { return pass().scan.row.size; }
__device__ inline int group_count() { return block_count(size()) * groups_per_block; }

/// A floor with about `count` tokens above it, once the workers have counted the maxima.
__device__ inline Key floor_of_counted(const Depths& depths, int count) {
  const uint4 counts = four_of(workspace().tally.low);
  unsigned sums[] = {counts.x, counts.y, counts.z, counts.w};
  accumulate(sums);
  return depths.floor_of(first_reaching(sums, static_cast<unsigned>(count)));
}

/// A floor with about `count` tokens above it, or `no_key` if the list cannot hold that many.
__device__ __noinline__ inline Key floor_for_count(std::int32_t count) {
  if (count > list_capacity) return no_key;
  const float top = value_of(state().scan_best);
  const float lowest = lowest_maximum();
  // If the maxima all tie, the ids are what matters.
  if (top == lowest) return make_key(top, min(count * group_size, list_capacity) - 1);
  clear_tally();
  write_once([&] { pass().goal.value = count; });
  run_pass(PassKind::count_maxima);
  return floor_of_counted(depths_of_maxima(top, lowest),
                          min(count, workspace().descriptor.fast_path.most_groups));
}

/// A floor just under the nucleus, after `run_nucleus_estimate`. `no_key` if it seems to lie in
/// more than the plan's `most_groups`.
__device__ inline Key floor_of_nucleus(const Weigher& weigher, std::uint64_t mass,
                                       const FastPath& plan) {
  constexpr float bits_per_bucket = estimate_bits / Depths::last;
  const auto floats = [](uint4 four) {
    return std::array{__uint2float_rz(four.x), __uint2float_rz(four.y), __uint2float_rz(four.z),
                      __uint2float_rz(four.w)};
  };
  const auto shown = floats(four_of(workspace().tally.low));
  const auto rest = floats(four_of(workspace().tally.high));
  // A lane's buckets are alike enough to be taken at their middle.
  const float depth = fmaf(static_cast<float>(lane()), 4, 1.5F) * bits_per_bucket;
  const float groups = warp_running_sum(((shown[0] + shown[1]) + (shown[2] + shown[3])) *
                                        quick_exp2(depth - estimate_bits));
  // A group shows only its best token. The more groups are above a bucket, the more it hides. Only
  // a part of that is counted on, since a list that falls short costs more than a long one.
  const auto all = static_cast<float>(group_count());
  const float factor = 1 + __fdividef(0.35F * groups, fmaxf(all - groups, all / 4));
  float masses[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) masses[i] = fmaf(shown[i], factor, rest[i]);
  accumulate(masses);
  constexpr float margin = 0.02F;
  constexpr float unit = 1.0F / (1 << (weight_bits - static_cast<int>(estimate_bits)));
  const int bucket = first_reaching(
      masses, static_cast<float>(mass) * fmaf(plan.bound, (margin - 1) * unit, unit));
  const auto lanes_within = [&](int count) {
    return __popc(__ballot_sync(all_lanes, groups <= static_cast<float>(count)));
  };
  const bool fits =
      size() <= list_capacity || bucket < min(4 * lanes_within(plan.most_groups) + 2, Depths::last);
  // The same list can then serve the top logprobs, unless they lie too deep to be seen here.
  const int for_count = plan.count > 0 ? 4 * lanes_within(plan.count) + 3 : 0;
  const int deepest = for_count < Depths::last ? max(bucket, for_count) : bucket;
  return fits ? depths_of_weights(weigher).floor_of(deepest) : no_key;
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

/// Records the new list. One lane calls it after a gather that found `count` tokens.
__device__ inline void note_list(Key floor, int count) {
  pass().list_count = count;
  state().list_floor = count <= list_capacity ? floor : nan_key;
  state().list_is_sorted = count <= few_capacity;
  state().split.scale = 0;
  if (count > list_capacity) state().crowded_at = floor;
}

/// Makes the list hold every token from `floor` up, if they fit.
__device__ __noinline__ inline bool gather(Key floor) {
  floor = larger(floor, last_key_at(-FLT_MAX));
  if (floor <= state().crowded_at) return false;
  write_once([&] { pass().floor = floor; });
  prepare_gather();
  run_pass(PassKind::gather);
  const int count = workspace().collected;
  write_once([&] { note_list(floor, count); });
  return count <= list_capacity;
}

/// Whether the list holds, or can be made to hold, all the tokens of the pass's query.
__device__ inline bool cover() {
  const Key last = pass().query.survivors.last;
  return state().list_floor <= last || gather(last);
}

/// The best of the keys that the worker warps have reported.
__device__ inline Key best_of_warps() {
  return warp_max(lane() < worker_warps ? workspace().warp_best[lane()] : no_key);
}

/// The best key of a list that has just been gathered, or `no_key` if it has only holes.
__device__ inline Key best_in_list() {
  return state().list_is_sorted ? workspace().by_order[0] : best_of_warps();
}

}  // namespace tombola::kernels::cuda::leader
