#pragma once

// Counts the tokens of an unedited row from a key up, which gives the rank of a drawn token. It
// reads only the tiles whose maxima reach the key. In the key's own group the ids decide among
// ties, so the leader counts that one.

#include "kernels/cuda/scan/scan_place.cuh"
#include "kernels/cuda/scan/warp_tile.cuh"
#include "kernels/cuda/select/listed_groups.cuh"

namespace tombola::kernels::cuda {

template <DType dtype>
__device__ inline int count_in_tiles(const RowSource& source, Key floor) {
  const ChunkedRow row = ChunkedRow::of(source.logits, source.size, dtype);
  const ScanPlace place = place_in_scan(false);
  const auto bound_in = [&](int tile) {
    const auto group = static_cast<unsigned>(tile * warp_size + lane());
    // Past the floor's own id, a tie is not enough.
    const unsigned bits = static_cast<unsigned>(floor >> 32) + (group > group_of(floor) ? 1 : 0);
    const bool reaches = workspace().summary.group_maxima[group] >= bits;
    return reaches && group != group_of(floor) ? from_ordered_bits(bits) : NAN;
  };
  const auto visit_tiles = [&](const auto& visit) {
#pragma unroll 1
    for (int tile = place.warp; tile * tile_size < source.size; tile += place.warps) {
      const float bound = bound_in(tile);
      if (__any_sync(all_lanes, !isnan(bound))) visit(tile, bound);
    }
  };
  constexpr int bytes = WarpTile<dtype>::bytes;
  visit_tiles([&](int tile, float /*bound*/) { row.prefetch_bytes(tile * bytes, bytes); });
  int count = 0;
  visit_tiles([&](int tile, float bound) {
    WarpTile<dtype> logits;
    logits.load_any(row, tile);
    count += logits.count_from(bound);
  });
  return count;
}

/// The workers' part, with the whole cluster. It adds to `Workspace::collected`.
__device__ inline void run_count(const Pass& pass) {
  const RowSource& row = pass.scan.row;
  const int mine = row.dtype == DType::f32   ? count_in_tiles<DType::f32>(row, pass.floor)
                   : row.dtype == DType::f16 ? count_in_tiles<DType::f16>(row, pass.floor)
                                             : count_in_tiles<DType::bf16>(row, pass.floor);
  const int count = __reduce_add_sync(all_lanes, mine);
  if (lane() == 0 && count > 0) atomicAdd(&home_workspace().collected, count);
}

/// The leader's part.
__device__ inline int count_in_own_group(const RowSource& row, Key floor) {
  const unsigned token = group_of(floor) * group_size + lane();
  const bool exists = token < static_cast<unsigned>(row.size);
  float logit[1];
  read_unedited_logits(row, {exists ? static_cast<Token>(token) : 0}, logit);
  const Key key = make_key(fminf(logit[0], FLT_MAX), static_cast<Token>(token));
  return __popc(__ballot_sync(all_lanes, exists && key >= floor));
}

}  // namespace tombola::kernels::cuda
