#pragma once

// A team's sums: over its threads, over a row's blocks, and over what warps have reported.

#include "kernels/cuda/scan/reports.cuh"

namespace tombola::kernels::cuda {

struct TeamSum {
  std::uint64_t before;  ///< Over the threads before this one.
  std::uint64_t total;
};

/// Unless `is_wide`, a thread's value is below 2^53.
template <class Team, bool is_wide = false>
__device__ inline TeamSum sum_over_team(std::uint64_t mine) {
  std::uint64_t* const sums = workspace().warp_sums;
  const int warp = warp_index();
  const std::uint64_t running = is_wide ? warp_running_sum_wide(mine) : warp_running_sum(mine);
  if (lane() == warp_size - 1) sums[warp] = running;
  Team::sync();
  const std::uint64_t sum = lane() < Team::warps ? sums[lane()] : 0;
  return {warp_sum(lane() < warp ? sum : 0) + running - mine, warp_sum(sum)};
}

/// The sum of what that many warps have left in `Workspace::warp_sums`.
__device__ inline std::uint64_t reported_sum(int warps) {
  std::uint64_t sum = 0;
#pragma unroll
  for (int i = 0; i < largest_cluster * cta_warps; i += warp_size) {
    if (i + lane() < warps) sum += workspace().warp_sums[i + lane()];
  }
  return warp_sum(sum);
}

/// The same for `Workspace::warp_totals`.
__device__ inline Totals reported_totals(int warps) {
  Totals mine;
#pragma unroll 1
  for (int warp = lane(); warp < warps; warp += warp_size) {
    add_to(mine, workspace().warp_totals[warp]);
  }
  return warp_totals(mine);
}

/// With the whole warp.
__device__ inline void report_extent(Totals& report, KeyRange mine) {
  const KeyRange extent{warp_max(mine.first), warp_min(mine.last)};
  if (lane() != 0) return;
  report.first = extent.first;
  report.last = extent.last;
}

__device__ inline KeyRange reported_extent(int warps) {
  KeyRange extent{no_key, nan_key};
#pragma unroll 1
  for (int warp = lane(); warp < warps; warp += warp_size) {
    const Totals& report = workspace().warp_totals[warp];
    extent = {larger(extent.first, report.first), smaller(extent.last, report.last)};
  }
  return {warp_max(extent.first), warp_min(extent.last)};
}

/// Finds the item at which the amounts reach the goal. Each thread has two consecutive items.
__device__ inline void locate(ulonglong2 amounts, Goal goal) {
  const TeamSum sum = sum_over_team<Workers, true>(amounts.x + amounts.y);
  const std::uint64_t wanted = goal.amount(sum.total);
  const int first = 2 * static_cast<int>(threadIdx.x);
  const std::uint64_t middle = sum.before + amounts.x;
  Found& found = workspace().found;
  if (threadIdx.x == 0 && sum.total < wanted) found = {sum.total, 0, -1};
  if (wanted <= sum.before || wanted > middle + amounts.y) return;
  found = wanted <= middle ? Found{sum.total, wanted - sum.before, first}
                           : Found{sum.total, wanted - middle, first + 1};
}

__device__ inline std::uint64_t block_mass(const Summary& summary, const Weigher& weigher,
                                           int block) {
  const float maximum = from_ordered_bits(summary.block_maxima[block]);
  return scaled_block_sum(summary.block_sums[block], quick_weight(weigher, maximum));
}

/// This thread's share of the row's mass, from the blocks that the scan has weighed.
template <class Team>
__device__ inline std::uint64_t share_of_mass(const Summary& summary, const Weigher& weigher) {
  const int blocks = block_count(workspace().pass.scan.row.size);
  std::uint64_t mass = 0;
#pragma unroll 1
  for (int block = static_cast<int>(threadIdx.x); block < blocks; block += Team::threads) {
    mass += block_mass(summary, weigher, block);
  }
  return mass;
}

/// Calls `visit(index)` for each index below `count`. A warp's lanes take indices far apart, since
/// neighbours in a list would queue for the same atomics.
template <class Team, class Visit>
__device__ inline void visit_scattered(int count, const Visit& visit) {
  const int per_lane = (count + warp_size - 1) / warp_size | 1;
  const int end = min((lane() + 1) * per_lane, count);
#pragma unroll 1
  for (int index = lane() * per_lane + warp_index(); index < end; index += Team::warps)
    visit(index);
}

/// One thread calls it.
__device__ inline void note_row_mass(float scale, std::uint64_t mass) {
  workspace().state.mass_scale = scale;
  workspace().state.row_mass = mass;
}

template <class Team>
__device__ inline void clear_histogram() {
  auto& histogram = workspace().histogram;
  if (threadIdx.x < worker_threads) {
    reinterpret_cast<uint2*>(histogram.low)[threadIdx.x] = {0, 0};
    reinterpret_cast<uint2*>(histogram.high)[threadIdx.x] = {0, 0};
  }
  Team::sync();
}

/// A worker's two buckets, once every CTA of the cluster has filled its own histogram. Unless
/// `is_wide`, those have only low words.
template <bool is_wide>
__device__ inline ulonglong2 merged_histogram() {
  const auto amounts_in = [](const Workspace& space) {
    const uint2 low = reinterpret_cast<const uint2*>(space.histogram.low)[threadIdx.x];
    const uint2 high =
        is_wide ? reinterpret_cast<const uint2*>(space.histogram.high)[threadIdx.x] : uint2{};
    return ulonglong2{(std::uint64_t{high.x} << 32) | low.x, (std::uint64_t{high.y} << 32) | low.y};
  };
  ulonglong2 mine = amounts_in(workspace());
#pragma unroll
  for (int rank = 1; rank < largest_cluster; ++rank) {
    const ulonglong2 theirs = rank < cluster_size() ? amounts_in(workspace_of(rank)) : ulonglong2{};
    mine = {mine.x + theirs.x, mine.y + theirs.y};
  }
  return mine;
}

}  // namespace tombola::kernels::cuda
