#pragma once

// What a scan found. These are for a whole warp of the first CTA, once it has ended.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

inline constexpr unsigned lowest_finite_bits = 0x00800000;
inline constexpr unsigned highest_finite_bits = 0xFF7FFFFF;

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
