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

/// Four reports. Lanes that the cluster has none for repeat the first.
__device__ inline uint4 reports_of_lane(const std::uint32_t* reports) {
  return reinterpret_cast<const uint4*>(
      reports)[lane() < cluster_size() * cta_warps / 4 ? lane() : 0];
}

/// As `ordered_bits`: of negative infinity if all is banned, and of a NaN if the row holds one.
__device__ inline unsigned highest_maximum() {
  const uint4 bits = reports_of_lane(workspace().reports.best);
  return __reduce_max_sync(all_lanes, max(max(bits.x, bits.y), max(bits.z, bits.w)));
}

__device__ inline bool is_finite(unsigned bits) {
  return bits >= lowest_finite_bits && bits <= highest_finite_bits;
}

__device__ inline float highest_logit() { return from_ordered_bits(highest_maximum()); }

/// The lowest group maximum that is no ban.
__device__ inline float lowest_maximum() {
  const uint4 bits = reports_of_lane(workspace().reports.lowest);
  return from_ordered_bits(
      __reduce_min_sync(all_lanes, min(min(bits.x, bits.y), min(bits.z, bits.w))));
}

/// A bound on the best key that has its value and group. `nan_key` if the row holds a NaN.
__device__ inline Key best_of_scan() {
  const unsigned best = highest_maximum();
  const uint4 bits = reports_of_lane(workspace().reports.best);
  const uint4 groups = reports_of_lane(workspace().reports.best_group);
  const auto group_if = [&](unsigned maximum, unsigned group) {
    return maximum == best ? group : ~0U;
  };
  const unsigned group = __reduce_min_sync(
      all_lanes, min(min(group_if(bits.x, groups.x), group_if(bits.y, groups.y)),
                     min(group_if(bits.z, groups.z), group_if(bits.w, groups.w))));
  if (best < lowest_finite_bits) return no_key;
  return best > highest_finite_bits ? nan_key
                                    : bound_of(best, static_cast<Token>(group * group_size));
}

}  // namespace tombola::kernels::cuda
