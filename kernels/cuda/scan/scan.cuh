#pragma once

// The one pass that reads the whole row.

#include "kernels/cuda/scan/edited_tokens.cuh"
#include "kernels/cuda/scan/reports.cuh"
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

/// Each has a loop of its own, since no one loop fits the registers.
enum class ScanKind : std::uint8_t {
  plain,        ///< For an aligned row with nothing to apply. It does not weigh infinite logits.
  any,          ///< For any row.
  raw_as_well,  ///< For `ScanDescriptor::weighs_raw`.
};

/// Writes a tile's share of the summary, given the maximum of this lane's group.
template <ScanKind kind, DType dtype>
__device__ inline void summarise_tile(WarpTile<dtype>& logits, int group, unsigned maximum,
                                      Seen& seen) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const Summary& summary = workspace().summary;
  summary.group_maxima[group] = maximum;
  seen.add(maximum, group);
  if (scan.plain.scale == 0) return;
#pragma unroll
  for (int distance = 1; distance < lanes_per_block; distance *= 2) {
    maximum = max(maximum, __shfl_xor_sync(all_lanes, maximum, distance));
  }
  float top = fmaxf(from_ordered_bits(maximum), -FLT_MAX);
  if (kind != ScanKind::plain && __builtin_expect(__any_sync(all_lanes, top == FLT_MAX), 0)) {
    logits.saturate(top);
  }
  std::uint64_t sums[kind == ScanKind::raw_as_well ? 2 : 1];
  if constexpr (kind == ScanKind::raw_as_well) {
    logits.block_sums({scan.weigher(top), Weigher::make(top, raw_opening().mass_scale)}, sums);
  } else {
    logits.block_sums({scan.weigher(top)}, sums);
  }
  if (lane() % lanes_per_block != 0) return;
  const int block = group / groups_per_block;
  summary.block_maxima[block] = maximum;
  summary.block_sums[block] = sums[0];
  if constexpr (kind == ScanKind::raw_as_well) home_workspace().raw_block_sums[block] = sums[1];
}

/// Scans a plain row. Until `wait` returns, it reads nothing from the workspace. After that it
/// keeps nothing in registers that is there, as the logits need them.
template <DType dtype, class Wait>
__device__ inline Seen scan_plain(const void* logits, int size, ScanPlace place, const Wait& wait) {
  const PlainScan& plain = workspace().pass.scan.plain;
  Seen seen;
  WarpTile<dtype> mine;
  const auto summarise = [&](int tile) {
    summarise_tile<ScanKind::plain>(mine,
                                    tile * warp_size + WarpTile<dtype>::aligned_group_of_lane(),
                                    saturated_bits(mine.group_maximum()), seen);
  };
  mine.load_aligned(logits, place.warp, size);
  wait();
  size = plain.size;
  if (place.warp * tile_size >= size) return seen;
#pragma unroll 1
  for (int tile = place.warp;; tile += place.warps) {
    const int after = tile + place.warps;
    if constexpr (dtype == DType::f32) {
      summarise(tile);
      if (after * tile_size >= size) return seen;
      mine.load_aligned(plain.logits, after, size);
    } else {
      // Only 16-bit logits leave the registers for two tiles.
      WarpTile<dtype> next;
      next.load_aligned(plain.logits, after, size);
      summarise(tile);
      if (after * tile_size >= size) return seen;
      mine = next;
    }
  }
}

/// The scan of a row that is not plain keeps this much of each warp's tiles on its way to L2.
inline constexpr int bytes_ahead = 4096;

/// Starts on those at once, since the code of that scan may itself have to come from memory.
__device__ inline void prefetch_first_tiles(const PlainScan& plain, ScanPlace place) {
  const ChunkedRow row = ChunkedRow::of(plain.logits, plain.row_size, plain.dtype);
  const int bytes = tile_size * static_cast<int>(size_in_bytes(plain.dtype));
  row.prefetch_bytes(place.warp * bytes, bytes);
  if (bytes < bytes_ahead) row.prefetch_bytes((place.warp + place.warps) * bytes, bytes);
}

/// Scans a warp's tiles of any row: unaligned, masked or edited. It needs more registers than
/// `scan_plain`, so the next tiles wait in L2 instead.
template <ScanKind kind, DType dtype>
__device__ __noinline__ inline Seen scan_any() {
  constexpr bool has_bits = kind == ScanKind::any;
  constexpr int bytes = WarpTile<dtype>::bytes;
  const ScanDescriptor& scan = workspace().pass.scan;
  __syncwarp();
  if (has_bits && scan.applies_edits()) {
    const int listed = edit_tokens_of_cta(false);
    if (threadIdx.x == 0) workspace().edited_listed = listed;
  }

  const ScanPlace place = place_in_scan(is_first_scan());
  const ChunkedRow row = ChunkedRow::of(scan.row.logits, scan.row.size, dtype);
  const int groups = (scan.row.size + group_size - 1) / group_size;
  const int edited_groups = has_bits && scan.applies_edits() ? groups : 0;
  const int masked_groups = has_bits && scan.row.mask != nullptr ? groups : 0;
  unsigned next_allowed = ~0U;
  unsigned next_marked = 0;
  const auto load_bits = [&](int tile) {
    const int group = tile * warp_size + lane();
    next_allowed = group < masked_groups ? mask_word(scan.row, group) : ~0U;
    next_marked = group < edited_groups ? __ldcg(scan.row.slot.marked + group) : 0;
  };
  load_bits(place.warp);
  Seen seen;
#pragma unroll 1
  for (int tile = place.warp; tile * warp_size < groups; tile += place.warps) {
    const int group = tile * warp_size + lane();
    row.prefetch_bytes(tile * bytes + place.warps * bytes_ahead, bytes);
    WarpTile<dtype> logits;
    logits.load_any(row, tile);
    const unsigned best_edited = next_marked != 0 ? workspace().summary.group_maxima[group] : 0;
    const unsigned banned = scan.row.rule.only_allowed ? ~0U : ~next_allowed | next_marked;
    if (has_bits && __any_sync(all_lanes, banned != 0)) logits.ban(banned, row);
    const unsigned maximum = max(saturated_bits(logits.group_maximum()), best_edited);
    load_bits(tile + place.warps);
    summarise_tile<kind>(logits, group, maximum, seen);
  }
  if (has_bits && scan.applies_edits() && scan.plain.scale != 0) weigh_edited_tokens();
  return seen;
}

template <ScanKind kind>
__device__ inline Seen scan_any(DType dtype) {
  if (dtype == DType::f32) return scan_any<kind, DType::f32>();
  return dtype == DType::f16 ? scan_any<kind, DType::f16>() : scan_any<kind, DType::bf16>();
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

/// Scans the row of the workspace's pass, which `wait` waits for. `plain` says where to start
/// loading meanwhile: it is that pass's, except that it may take a row for plain that turns out not
/// to be.
template <class Wait>
__device__ inline void run_scan(const PlainScan& plain, bool first, const Wait& wait) {
  const ScanPlace place = place_in_scan(first);
  const void* const logits = plain.logits;
  if (plain.size == 0) prefetch_first_tiles(plain, place);
  Seen seen = plain.dtype == DType::f32 ? scan_plain<DType::f32>(logits, plain.size, place, wait)
              : plain.dtype == DType::f16
                  ? scan_plain<DType::f16>(logits, plain.size, place, wait)
                  : scan_plain<DType::bf16>(logits, plain.size, place, wait);
  // A warp that met an infinite logit in a plain row does its tiles again.
  const ScanDescriptor& scan = workspace().pass.scan;
  if (__any_sync(all_lanes, scan.plain.size == 0 || seen.best == highest_finite_bits)) {
    seen = scan.weighs_raw ? scan_any<ScanKind::raw_as_well>(scan.row.dtype)
                           : scan_any<ScanKind::any>(scan.row.dtype);
  }
  const int index = cluster_rank() * cta_warps + warp_index();
  report(index, seen);
  if (!first && warp_index() == 0) report(index + worker_warps, {});
}

}  // namespace tombola::kernels::cuda
