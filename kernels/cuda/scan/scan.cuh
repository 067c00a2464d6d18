#pragma once

// The one pass that every row needs. It reads the whole row, and fills in its summary.

#include "kernels/cuda/scan/reports.cuh"
#include "kernels/cuda/scan/warp_tile.cuh"

namespace tombola::kernels::cuda {

/// Writes the maxima and the sums of a tile's blocks. A lane's tokens start at `first`, and
/// `maximum` is that of its group. It reads what it needs anew, to leave the registers to its loop.
__device__ inline void weigh_blocks(const TileWords& tile, DType dtype, unsigned first,
                                    unsigned maximum) {
  const Workspace& space = workspace();
  const bool wide = dtype == DType::f32;
#pragma unroll
  for (int distance = 1; distance < groups_per_block; distance *= 2) {
    maximum = max(maximum, __shfl_xor_sync(all_lanes, maximum, distance << (wide ? 1 : 0)));
  }
  const bool writes = first % block_size == 0;
  if (writes) space.summary.block_maxima[first / block_size] = maximum;
  const float top = fmaxf(from_ordered_bits(maximum), -FLT_MAX);
  const float scale = space.pass.scan.scale;
#pragma unroll 1
  for (bool is_raw = space.pass.scan.weighs_raw;; is_raw = false) {
    const SaturatingWeigher weigher(top, is_raw ? raw_opening().mass_scale : scale);
    WeightSum sum;
    tile.visit_in_rounds(dtype, [&](float logit) { sum.add(weigher, logit); });
    const std::uint64_t total =
        sum_over_block(sum.total(wide ? group_size / 2 : group_size), dtype);
    std::uint64_t* const sums = is_raw ? space.home_raw_sums : space.summary.block_sums;
    if (writes) sums[first / block_size] = total;
    if (!is_raw) return;
  }
}

/// Returns the maximum of this lane's group. If `bans`, it first bans the tokens that have no bit
/// in `allowed`.
template <DType dtype>
__device__ inline float ban_and_find_maximum(TileWords& words, bool bans, unsigned allowed) {
  WarpTile<dtype> tile(words);
  if (bans) tile.ban(~WarpTile<dtype>::bits_of(allowed));
  words = tile;
  return tile.group_maximum();
}

/// Scans a warp's tiles, the first of which is staged. The row is of the type `narrow`, which has
/// 16 bits, or else f32. One loop serves both, so that it fits the code that a launch fetches.
template <DType narrow>
__device__ inline void scan_tiles(TilePlace place) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const bool wide = narrow == DType::bf16 && scan.row.dtype == DType::f32;
  const DType dtype = wide ? DType::f32 : narrow;
  const int lane_tokens = wide ? group_size / 2 : group_size;
  const int size = scan.row.size;
  const TiledRow row(scan.row.logits, size, dtype);
  const bool weighs = scan.scale != 0;
  // With allowed tokens the scan only looks for NaNs. Their edits then bring them in.
  const bool is_masked = scan.row.mask != nullptr || scan.row.rule.only_allowed;
  // Before the row's start, `first` has wrapped round.
  const auto allowed_from = [&](unsigned first) {
    const unsigned words = scan.row.rule.only_allowed ? 0 : scan.row.mask_words;
    return first / 32 < words ? __ldcg(scan.row.mask + first / 32) : 0;
  };
  int tile = row.first_of_scan(place);
  unsigned first = (tile * warp_size + lane()) * lane_tokens;
  const unsigned step = place.warps * warp_size * lane_tokens;
  // Only the first tile can reach past the row's end.
  bool bans = is_masked || (tile + 1) * warp_size * lane_tokens > size;
  unsigned allowed = is_masked ? allowed_from(first) : ~0U;
  allowed &= low_bits(size - static_cast<int>(first / group_size * group_size));
  Seen seen;
#pragma unroll 1
  for (; tile >= 0; first -= step, bans = is_masked) {
    TileWords words(row);
    tile -= place.warps;
    if (tile >= 0) row.stage_inner(tile);
    const float highest = wide ? ban_and_find_maximum<DType::f32>(words, bans, allowed)
                               : ban_and_find_maximum<narrow>(words, bans, allowed);
    if (is_masked) allowed = allowed_from(first - step);
    const unsigned maximum = ordered_bits(min_or_nan(highest, FLT_MAX));
    if (first % group_size == 0) workspace().summary.group_maxima[first / group_size] = maximum;
    seen.add(maximum, first / group_size);
    if (weighs) weigh_blocks(words, dtype, first, maximum);
  }
  // A row that turns out not to be drawn has had tiles staged all the same.
  wait_for_copies();
  seen = seen.of_warp();
  report(home_workspace().reports, place.warp, seen);
  if (scan.corrects_edits && lane() == 0 && seen.best >= lowest_finite_bits) {
    atomicMax(&home_workspace().unedited_top + threadIdx.z, seen.best);
  }
}

/// Any scan, out of line. Each warp has staged its first tile.
__device__ __noinline__ inline void scan_apart(bool leader_waits) {
  const TilePlace place = TilePlace::of(leader_waits);
  workspace().pass.scan.row.dtype == DType::f16 ? scan_tiles<DType::f16>(place)
                                                : scan_tiles<DType::bf16>(place);
}

/// Any scan but a launch's first.
__device__ inline void scan_later(bool leader_waits) {
  const TiledRow row(workspace().pass.scan.row);
  const TilePlace place = TilePlace::of(leader_waits);
  row.stage(row.first_of_scan(place));
  // The leader's report.
  if (leader_waits && place.warp == 0) report(home_workspace().reports, place.warps, {});
  scan_apart(leader_waits);
}

}  // namespace tombola::kernels::cuda
