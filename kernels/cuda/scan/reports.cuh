#pragma once

// What a scan found: each warp's report, and the whole row's figures.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

/// What a lane has seen of the group maxima.
struct Seen {
  unsigned best = lowest_finite_bits - 1;
  unsigned best_group = 0;
  unsigned lowest_over_ban = ~0U;  ///< A ban wraps round to the top.

  /// Groups come in falling order.
  __device__ void add(unsigned maximum, unsigned group) {
    if (maximum >= best) best_group = group;
    best = max(best, maximum);
    lowest_over_ban = min(lowest_over_ban, maximum - lowest_finite_bits);
  }

  /// What the whole warp has seen.
  __device__ Seen of_warp() const {
    const unsigned top = __reduce_max_sync(all_lanes, best);
    return {top, __reduce_min_sync(all_lanes, best == top ? best_group : ~0U),
            __reduce_min_sync(all_lanes, lowest_over_ban)};
  }

  __device__ unsigned lowest() const {
    return min(lowest_over_ban, highest_finite_bits - lowest_finite_bits) + lowest_finite_bits;
  }
};

/// `seen` is the whole warp's.
__device__ inline void report(ScanReports& reports, int index, const Seen& seen) {
  if (lane() != 0) return;
  reports.best[index] = seen.best;
  reports.best_group[index] = seen.best_group;
  reports.lowest[index] = seen.lowest();
}

/// Has the team's warps share out all the reports, and put their own best maxima there.
template <class Team>
__device__ inline void report_again(const Seen& mine) {
  ScanReports& reports = workspace().reports;
  const Seen seen = mine.of_warp();
  const int index = lane() * Team::warps + warp_index();
  if (index >= cluster_size() * cta_warps) return;
  reports.best[index] = seen.best;
  reports.best_group[index] = seen.best_group;
  reports.lowest[index] = min(reports.lowest[index], seen.lowest());
}

// The rest are for a whole warp of the home CTA, once the scan has ended.

/// Calls `visit(index)` for this lane's fours of reports. Where the cluster has none, it repeats
/// the first.
template <class Visit>
__device__ inline void visit_reports(const Visit& visit) {
  const int fours = cluster_size() * cta_warps / 4;
#pragma unroll
  for (int i = 0; i < largest_cluster * cta_warps / 4; i += warp_size) {
    visit(i + lane() < fours ? i + lane() : 0);
  }
}

__device__ inline uint4 four_at(const std::uint32_t* reports, int index) {
  return reinterpret_cast<const uint4*>(reports)[index];
}

/// As `ordered_bits`: of negative infinity if all is banned, and of a NaN if the row holds one.
__device__ inline unsigned highest_maximum() {
  unsigned best = 0;
  visit_reports([&](int index) {
    const uint4 bits = four_at(workspace().reports.best, index);
    best = max(max(best, bits.x), max(bits.y, max(bits.z, bits.w)));
  });
  return __reduce_max_sync(all_lanes, best);
}

__device__ inline bool is_finite(unsigned bits) {
  return bits >= lowest_finite_bits && bits <= highest_finite_bits;
}

__device__ inline float highest_logit() { return from_ordered_bits(highest_maximum()); }

/// The lowest group maximum that is no ban.
__device__ inline float lowest_maximum() {
  unsigned lowest = ~0U;
  visit_reports([&](int index) {
    const uint4 bits = four_at(workspace().reports.lowest, index);
    lowest = min(min(lowest, bits.x), min(bits.y, min(bits.z, bits.w)));
  });
  return from_ordered_bits(__reduce_min_sync(all_lanes, lowest));
}

/// A bound on the best key that has its value and group. `best` is the finite `highest_maximum`.
__device__ inline Key bound_on_best(unsigned best) {
  const ScanReports& reports = workspace().reports;
  unsigned group = ~0U;
#pragma unroll 1
  for (int i = lane(); i < cluster_size() * cta_warps; i += warp_size) {
    const unsigned of_warp = reports.best_group[i];
    group = min(group, reports.best[i] == best ? of_warp : ~0U);
  }
  return bound_of(best, static_cast<Token>(__reduce_min_sync(all_lanes, group) * group_size));
}

/// The same for any row. `nan_key` if it holds a NaN.
__device__ inline Key best_of_scan() {
  const unsigned best = highest_maximum();
  if (best < lowest_finite_bits) return no_key;
  return best > highest_finite_bits ? nan_key : bound_on_best(best);
}

}  // namespace tombola::kernels::cuda
