#pragma once

// The one pass that every row needs. It reads the whole row, and fills in its summary.

#include "kernels/cuda/scan/reports.cuh"
#include "kernels/cuda/scan/warp_tile.cuh"

namespace tombola::kernels::cuda {

/// Where a scan writes the sums of the blocks, and how it weighs them.
struct BlockWeigher {
  Summary summary;
  float scale;
  float lowest;

  /// Writes the sums of a tile's blocks, given the maximum of this lane's group. Those of blocks
  /// with an infinite logit come out wrong.
  template <bool weighs_raw, DType dtype>
  __device__ void weigh(WarpTile<dtype>& logits, unsigned first, unsigned maximum) const {
    using Tile = WarpTile<dtype>;
#pragma unroll
    for (int distance = Tile::wide ? 2 : 1; distance < Tile::lanes_per_block; distance *= 2) {
      maximum = max(maximum, __shfl_xor_sync(all_lanes, maximum, distance));
    }
    const float top = fmaxf(from_ordered_bits(maximum), -FLT_MAX);
    const Weigher weigher{top, scale, lowest};
    const bool writes = first % block_size == 0;
    WeightSum sum;
    if constexpr (weighs_raw) {
      const Weigher raw_weigher = Weigher::make(top, raw_opening().mass_scale);
      WeightSum raw_sum;
      logits.consume([&](float logit) {
        sum.add(weigher, logit);
        raw_sum.add(raw_weigher, logit);
      });
      const std::uint64_t raw = Tile::sum_over_block(raw_sum.total(Tile::lane_tokens));
      if (writes) home_workspace().raw_block_sums[first / block_size] = raw;
    } else {
      logits.visit([&](float logit, unsigned /*bit*/) { sum.add(weigher, logit); });
    }
    const std::uint64_t total = Tile::sum_over_block(sum.total(Tile::lane_tokens));
    if (!writes) return;
    summary.block_maxima[first / block_size] = maximum;
    summary.block_sums[first / block_size] = total;
  }
};

/// Mends the sums of a warp's blocks whose maximum is the largest float, as which an infinite logit
/// counts. No smaller logit has any weight beside that.
__device__ __noinline__ inline void weigh_saturated_blocks(TilePlace place, int blocks_per_tile) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const Summary& summary = workspace().summary;
  __syncwarp();
  for (int i = 0;; ++i) {
    const int tile = TiledRow(scan.row).first_of_scan(place) - i / blocks_per_tile * place.warps;
    if (tile < 0) return;
    const int block = tile * blocks_per_tile + i % blocks_per_tile;
    if (summary.block_maxima[block] != highest_finite_bits) continue;
    const int index = block * warp_size + lane();
    const unsigned saturated =
        read_unedited(scan.row, index).from(FLT_MAX) & Vec8Bits::of(scan.row, index).allowed;
    const std::uint64_t sum = __reduce_add_sync(all_lanes, __popc(saturated)) * full_weight;
    if (lane() == 0) summary.block_sums[block] = sum;
    if (lane() == 0 && scan.weighs_raw) home_workspace().raw_block_sums[block] = sum;
  }
}

/// Scans a warp's tiles, the first of which is staged.
template <DType dtype, bool weighs_raw>
__device__ inline void scan_tiles(TilePlace place) {
  using Tile = WarpTile<dtype>;
  const ScanDescriptor& scan = workspace().pass.scan;
  const TiledRow row(scan.row.logits, scan.row.size, dtype);
  const int size = scan.row.size;
  const BlockWeigher blocks{workspace().summary, scan.scale, scan.lowest};
  // With allowed tokens the scan only looks for NaNs. Their edits then bring them in.
  const bool is_masked = scan.row.mask != nullptr || scan.row.rule.only_allowed;
  const int mask_words = is_masked && !scan.row.rule.only_allowed ? scan.row.mask_words : 0;
  const auto allowed_in = [&](int tile) {
    const int word = Tile::first_token(tile) >> 5;
    return word >= 0 && word < mask_words ? __ldcg(scan.row.mask + word) : is_masked ? 0 : ~0U;
  };
  int tile = row.first_of_scan(place);
  unsigned allowed = allowed_in(tile);
  Seen seen;
#pragma unroll 1
  for (; tile >= 0; tile -= place.warps) {
    const auto first = static_cast<unsigned>(Tile::first_token(tile));
    Tile logits(row);
    row.stage(tile - place.warps);
    if (is_masked || (tile + 1) * Tile::tokens > size) {
      const unsigned kept = Tile::bits_of(allowed) & Tile::existing(first, size);
      allowed = allowed_in(tile - place.warps);
      logits.ban(~kept);
    }
    const unsigned maximum = ordered_bits(min_or_nan(logits.group_maximum(), FLT_MAX));
    if (first % group_size == 0) blocks.summary.group_maxima[first / group_size] = maximum;
    seen.add(maximum, first / group_size);
    if (weighs_raw || blocks.scale != 0) blocks.weigh<weighs_raw>(logits, first, maximum);
  }
  // A row that turns out not to be drawn has had tiles staged all the same.
  wait_for_copies();
  seen = seen.of_warp();
  report(home_workspace().reports, place.warp, seen);
  if (seen.best == highest_finite_bits && blocks.scale != 0) {
    weigh_saturated_blocks(place, Tile::tokens / block_size);
  }
}

template <DType dtype, bool weighs_raw>
__device__ __noinline__ void scan_tiles_apart(bool leader_waits) {
  scan_tiles<dtype, weighs_raw>(TilePlace::of(leader_waits));
}

/// Any scan, out of line. Each warp has staged its first tile.
__device__ __noinline__ inline void scan_apart(bool leader_waits) {
  const ScanDescriptor& scan = workspace().pass.scan;
  with_dtype(scan.row.dtype, [&]<DType dtype>() {
    scan.weighs_raw ? scan_tiles_apart<dtype, true>(leader_waits)
                    : scan_tiles_apart<dtype, false>(leader_waits);
  });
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
