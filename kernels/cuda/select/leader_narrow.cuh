#pragma once

// How the leader answers from a list that is too long to have been sorted.

#include "kernels/cuda/select/leader_list.cuh"
#include "kernels/cuda/select/leader_sorted.cuh"

namespace tombola::kernels::cuda::leader {

__device__ __noinline__ inline Totals reported_totals(bool whole_cluster) {
  const int warps = (whole_cluster ? cluster_size() : 1) * worker_warps;
  Totals mine;
  for (int warp = lane(); warp < warps; warp += warp_size)
    add_to(mine, workspace().warp_totals[warp]);
  return warp_totals(mine);
}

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

/// The leader's part of `run_narrow`. Leaves what remains of the goal in the pass, and returns the
/// total.
__device__ inline std::uint64_t choose_bucket(Goal goal) {
  Workspace& space = workspace();
  sync_cta();
  const uint4 low = four_of(space.tally.low);
  const uint4 high = four_of(space.tally.high);
  const auto joined = [](unsigned upper, unsigned lower) {
    return (std::uint64_t{upper} << 32) | lower;
  };
  const std::uint64_t first = joined(high.x, low.x);
  std::uint64_t sums[] = {first, joined(high.y, low.y), joined(high.z, low.z),
                          joined(high.w, low.w)};
  const std::uint64_t total = warp_sum_narrow(sums[0] + sums[1] + sums[2] + sums[3]);
  accumulate(sums);
  const std::uint64_t wanted = goal.amount(total);
  std::uint64_t before = sums[0] - first;
  if (lane() == 0 && total < wanted) space.found.index = -1;
  if (before < wanted && wanted <= sums[3]) {
    int bucket = 4 * lane();
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (sums[i] >= wanted) continue;
      before = sums[i];
      ++bucket;
    }
    space.found.index = bucket;
    pass().goal = {.value = wanted - before};
  }
  __syncwarp();
  sync_cta();
  return total;
}

/// Makes the extent that the workers reported the query's window.
__device__ __noinline__ inline KeyRange take_reported_extent(bool whole_cluster) {
  const Totals totals = reported_totals(whole_cluster);
  write_once([&] { pass().query.window = {totals.first, totals.last}; });
  return {totals.first, totals.last};
}

/// Picks a bucket by histogram, and one within that, until it holds few tokens. `begin` makes the
/// workers call `run_narrow`. It overwrites the query's window, which no stage sets for `select`.
template <class Begin>
__device__ inline Selected narrow_list(Goal goal, KeyRange extent, const Begin& begin) {
  Workspace& space = workspace();
  while (true) {
    const Buckets buckets(extent, tally_buckets);
    clear_tally();
    clear_few(space.few_order_keys);
    write_once([&] {
      pass().buckets = buckets;
      space.collected = 0;
      space.selected = no_key;
    });
    begin();
    const std::uint64_t total = choose_bucket(goal);
    sync_cta();
    if (space.collected <= few_capacity) {
      write_once([] { pass().query.window = {}; });
      return {space.selected, total};
    }
    goal = pass().goal;
    extent = take_reported_extent(false);
  }
}

__device__ __noinline__ inline Selected narrow_list(Goal goal, KeyRange extent) {
  return narrow_list(goal, extent, [] { begin_pass(PassKind::narrow, false); });
}

}  // namespace tombola::kernels::cuda::leader
