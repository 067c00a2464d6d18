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

/// A group's bits of the row's mask and slot.
struct GroupBits {
  unsigned allowed = ~0U;
  unsigned marked = 0;

  static __device__ GroupBits of(const ScanDescriptor& scan, int group) {
    GroupBits bits;
    if (group * group_size >= scan.row.size) return bits;
    if (scan.row.mask != nullptr) bits.allowed = __ldcg(scan.row.mask + group);
    if (scan.applies_edits()) bits.marked = __ldcg(scan.row.slot.marked + group);
    return bits;
  }
};

/// Scans a warp's tiles of any row: unaligned, masked or edited. It needs more registers than
/// `scan_plain`, so the next tiles wait in L2 instead.
template <ScanKind kind, DType dtype>
__device__ __noinline__ inline Seen scan_tiles() {
  constexpr int tiles_ahead = 4096 / WarpTile<dtype>::bytes;
  const ScanDescriptor& scan = workspace().pass.scan;
  for (int i = 0; i < tiles_ahead; ++i) {
    const ScanPlace place = place_in_scan(is_first_scan());
    WarpTile<dtype>::prefetch_tile(ChunkedRow::of(scan.row), place.warp + i * place.warps);
  }
  if (kind == ScanKind::any && scan.applies_edits()) {
    const int listed = edit_tokens_of_cta(false);
    if (threadIdx.x == 0) workspace().edited_listed = listed;
  }

  const ScanPlace place = place_in_scan(is_first_scan());
  const ChunkedRow row = ChunkedRow::of(scan.row);
  Seen seen;
  const auto bits_of = [&](int tile) {
    return kind == ScanKind::any ? GroupBits::of(scan, tile * warp_size + lane()) : GroupBits{};
  };
  GroupBits next = bits_of(place.warp);
#pragma unroll 1
  for (int tile = place.warp; tile * tile_size < scan.row.size; tile += place.warps) {
    const int group = tile * warp_size + lane();
    const GroupBits bits = next;
    WarpTile<dtype>::prefetch_tile(row, tile + tiles_ahead * place.warps);
    next = bits_of(tile + place.warps);
    WarpTile<dtype> logits;
    logits.load_any(row, tile);
    const unsigned best_edited = bits.marked != 0 ? workspace().summary.group_maxima[group] : 0;
    const unsigned banned = scan.row.rule.only_allowed ? ~0U : ~bits.allowed | bits.marked;
    if (kind == ScanKind::any && __any_sync(all_lanes, banned != 0)) logits.ban(banned, row);
    summarise_tile<kind>(logits, group, max(saturated_bits(logits.group_maximum()), best_edited),
                         seen);
  }
  return seen;
}

template <ScanKind kind>
__device__ inline Seen scan_tiles(DType dtype) {
  if (dtype == DType::f32) return scan_tiles<kind, DType::f32>();
  return dtype == DType::f16 ? scan_tiles<kind, DType::f16>() : scan_tiles<kind, DType::bf16>();
}

/// Scans a row that is not plain, or a warp's share of a plain one again.
__device__ __noinline__ inline Seen scan_any() {
  const ScanDescriptor& scan = workspace().pass.scan;
  __syncwarp();
  if (scan.weighs_raw) return scan_tiles<ScanKind::raw_as_well>(scan.row.dtype);
  const Seen seen = scan_tiles<ScanKind::any>(scan.row.dtype);
  if (scan.applies_edits() && scan.plain.scale != 0) weigh_edited_tokens();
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
  if (__any_sync(all_lanes, same.size == 0 || seen.best == highest_finite_bits)) seen = scan_any();
  const int index = cluster_rank() * cta_warps + warp_index();
  report(index, seen);
  if (!first && warp_index() == 0) report(index + worker_warps, {});
}

}  // namespace tombola::kernels::cuda
