#pragma once

// The one pass that reads the whole row.

#include "kernels/cuda/scan/reports.cuh"
#include "kernels/cuda/scan/sweep.cuh"
#include "kernels/cuda/scan/warp_tile.cuh"

namespace tombola::kernels::cuda {

/// What a lane has seen of the group maxima.
struct Seen {
  unsigned best = lowest_finite_bits - 1;
  unsigned best_group = 0;
  unsigned lowest_over_ban = ~0U;  ///< A ban wraps round to the top.

  /// Groups come in rising order.
  __device__ void add(unsigned maximum, int group) {
    if (maximum > best) best_group = group;
    best = max(best, maximum);
    lowest_over_ban = min(lowest_over_ban, maximum - lowest_finite_bits);
  }
};

__device__ inline unsigned saturated_bits(float maximum) {
  return ordered_bits(min_or_nan(maximum, FLT_MAX));
}

template <DType dtype>
__device__ inline void summarise_tile(const WarpTile<dtype>& logits, int tile,
                                      const PlainScan& plain, const Summary& summary, Seen& seen) {
  const int group = tile * warp_size + WarpTile<dtype>::group_of_lane();
  unsigned maximum = saturated_bits(logits.group_maximum());
  summary.group_maxima[group] = maximum;
  seen.add(maximum, group);
  if (plain.scale == 0) return;
#pragma unroll
  for (int distance = 1; distance < lanes_per_block; distance *= 2) {
    maximum = max(maximum, __shfl_xor_sync(all_lanes, maximum, distance));
  }
  const float top = fmaxf(from_ordered_bits(maximum), -FLT_MAX);
  const std::uint64_t sum = logits.block_sum({top, plain.scale, plain.lowest});
  if (lane() % lanes_per_block != 0) return;
  summary.block_maxima[group / groups_per_block] = maximum;
  summary.block_sums[group / groups_per_block] = sum;
}

__device__ inline bool is_first_scan() { return workspace().pass.kind == PassKind::first_scan; }

struct ScanPlace {
  int warp;
  int warps;
};

/// Neighbouring tiles go to different CTAs, so that a short row is spread over them all.
__device__ inline ScanPlace place_in_scan(bool first) {
  return {warp_index() * cluster_size() + cluster_rank(),
          cluster_size() * (first ? cta_warps : worker_warps)};
}

/// Until `wait` returns, it reads nothing from the workspace. After that it keeps nothing in
/// registers that is there, as the logits need them.
template <DType dtype, class Wait>
__device__ inline Seen scan_plain(const void* logits, int size, ScanPlace place, const Wait& wait) {
  const PlainScan& plain = workspace().pass.scan.plain;
  Seen seen;
  WarpTile<dtype> mine;
  mine.load(logits, place.warp, size);
  wait();
  if (place.warp * tile_size >= size) return seen;
#pragma unroll 1
  for (int tile = place.warp;; tile += place.warps) {
    const int after = tile + place.warps;
    if constexpr (dtype == DType::f32) {
      summarise_tile(mine, tile, plain, workspace().summary, seen);
      if (after * tile_size >= size) return seen;
      mine.load(plain.logits, after, size);
    } else {
      // Only 16-bit logits leave the registers for two tiles.
      WarpTile<dtype> next;
      next.load(plain.logits, after, size);
      summarise_tile(mine, tile, plain, workspace().summary, seen);
      if (after * tile_size >= size) return seen;
      mine = next;
    }
  }
}

/// Scans any row, a block at a time, which is slower than by tiles.
__device__ __noinline__ inline Seen scan_blocks(BlockRange blocks, Seen seen) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const Summary& summary = workspace().summary;
  const RowSource& row = scan.row;
  Weigher weigher = scan.weigher(0);
  const float floor = scan.defers_edits ? infinity : -infinity;
  sweep(row, blocks, floor, [&](const Vec8& vec, int block) {
    float maximum = vec.logits[0];
#pragma unroll
    for (int i = 1; i < vec_size; ++i) maximum = max_or_nan(maximum, vec.logits[i]);
    unsigned bits = ordered_bits(maximum);
#pragma unroll
    for (int distance = 1; distance < lanes_per_group; distance *= 2) {
      bits = max(bits, __shfl_xor_sync(all_lanes, bits, distance));
    }
    const int group = block * groups_per_block + lane() / lanes_per_group;
    if (lane() % lanes_per_group == 0) summary.group_maxima[group] = bits;
    seen.add(bits, group);
    if (weigher.scale == 0) return;

    bits = __reduce_max_sync(all_lanes, bits);
    weigher.top = fmaxf(from_ordered_bits(bits), -FLT_MAX);
    const std::uint64_t sum = warp_sum(weigh_vec(vec, weigher));
    if (lane() != 0) return;
    summary.block_maxima[block] = bits;
    summary.block_sums[block] = sum;
  });
  return seen;
}

__device__ inline void report(int index, const Seen& seen) {
  ScanReports& reports = home_workspace().reports;
  const unsigned best = __reduce_max_sync(all_lanes, seen.best);
  const unsigned lowest = __reduce_min_sync(all_lanes, seen.lowest_over_ban);
  const unsigned group = __reduce_min_sync(all_lanes, seen.best == best ? seen.best_group : ~0U);
  if (lane() != 0) return;
  reports.best[index] = best;
  reports.best_group[index] = group;
  reports.lowest[index] =
      min(lowest, highest_finite_bits - lowest_finite_bits) + lowest_finite_bits;
}

/// Scans what a warp's tiles left out.
__device__ __noinline__ inline Seen scan_rest(Seen seen) {
  const PlainScan& plain = workspace().pass.scan.plain;
  // A tile's weights do not saturate an infinite logit, so a warp that met one weighs again.
  if (plain.scale != 0 && __any_sync(all_lanes, seen.best == highest_finite_bits)) {
    for (int part = 0; part < blocks_per_tile; ++part) {
      const ScanPlace place = place_in_scan(is_first_scan());
      __syncwarp();
      scan_blocks({place.warp * blocks_per_tile + part, block_count(plain.size),
                   place.warps * blocks_per_tile},
                  {});
    }
  }
  if (plain.size == plain.row_size) return seen;
  // The last warps have the fewest tiles.
  const ScanPlace place = place_in_scan(is_first_scan());
  const int first = plain.size / block_size + place.warps - 1 - place.warp;
  return scan_blocks({first, Summary::padded_blocks(plain.row_size), place.warps}, seen);
}

/// Scans the row. `plain` is that of the workspace's pass, which `wait` waits for.
template <class Wait>
__device__ inline void run_scan(const PlainScan& plain, bool first, const Wait& wait) {
  const ScanPlace place = place_in_scan(first);
  const void* const logits = plain.logits;
  Seen seen = plain.dtype == DType::f32 ? scan_plain<DType::f32>(logits, plain.size, place, wait)
              : plain.dtype == DType::f16
                  ? scan_plain<DType::f16>(logits, plain.size, place, wait)
                  : scan_plain<DType::bf16>(logits, plain.size, place, wait);
  const PlainScan& same = workspace().pass.scan.plain;
  if (__any_sync(all_lanes, same.size != same.row_size || seen.best == highest_finite_bits)) {
    seen = scan_rest(seen);
  }
  const int index = cluster_rank() * cta_warps + warp_index();
  report(index, seen);
  if (!first && warp_index() == 0) report(index + worker_warps, {});
}

}  // namespace tombola::kernels::cuda
