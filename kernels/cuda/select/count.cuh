#pragma once

// Counts the tokens of an unedited row from a key up, which gives the rank of a drawn token. It
// reads only the groups whose maxima reach the key. In the key's own group the ids decide among
// ties, so one warp counts that one token by token.

#include "kernels/cuda/scan/tile_sweep.cuh"
#include "kernels/cuda/select/listed_groups.cuh"

namespace tombola::kernels::cuda {

__device__ inline int count_in_own_group(const RowSource& row, Key floor) {
  const unsigned token = group_of(floor) * group_size + lane();
  const bool exists = token < static_cast<unsigned>(row.size);
  float logit[1];
  read_unedited_logits(row, {exists ? static_cast<Token>(token) : 0}, logit);
  const Key key = make_key(fminf(logit[0], FLT_MAX), static_cast<Token>(token));
  return __popc(__ballot_sync(all_lanes, exists && key >= floor));
}

template <DType dtype>
__device__ __noinline__ void count_in_tiles() {
  using Tile = WarpTile<dtype>;
  const TilePlace place = TilePlace::of(workspace().pass.leader_waits);
  const RowSource& source = workspace().pass.scan.row;
  const Key floor = workspace().pass.floor;
  const std::uint32_t* const maxima = workspace().summary.group_maxima;
  const TiledRow row(source.logits, source.size, dtype);
  const auto floor_bits = static_cast<unsigned>(floor >> 32);
  int count = 0;
#pragma unroll 1
  for (int base = place.warp; row.has(base); base += 32 * place.warps) {
    unsigned wanted = 0;  // A bit for each tile in which this lane's group may count.
#pragma unroll 2
    for (int i = 0, tile = base; i < 32 && row.has(tile); ++i, tile += place.warps) {
      const unsigned group = static_cast<unsigned>(Tile::first_token(tile)) / group_size;
      // Past the floor's own id, a tie is not enough.
      if (group == group_of(floor) ||
          maxima[group] < floor_bits + (group > group_of(floor) ? 1 : 0))
        continue;
      wanted |= 1U << i;
      row.prefetch_tile(tile);
    }
    unsigned tiles = __reduce_or_sync(all_lanes, wanted);
    const auto stage_next = [&] {
      const int i = lowest_bit(tiles);
      if (tiles != 0)
        row.stage(base + i * place.warps, __ballot_sync(all_lanes, (wanted >> i & 1) != 0));
    };
    stage_next();
#pragma unroll 1
    while (tiles != 0) {
      const int i = lowest_bit(tiles);
      const int tile = base + i * place.warps;
      Tile logits(row);
      tiles &= tiles - 1;
      stage_next();
      const Token first = Tile::first_token(tile);
      if ((tile + 1) * Tile::tokens > source.size) logits.ban(~Tile::existing(first, source.size));
      const float low = (wanted >> i & 1) != 0 ? least_reaching(floor, first) : NAN;
      logits.visit([&](float logit, unsigned /*bit*/) { count += logit >= low ? 1 : 0; });
    }
  }
  count = __reduce_add_sync(all_lanes, count);
  if (place.warp == place.warps - 1) count += count_in_own_group(source, floor);
  if (lane() == 0) home_workspace().warp_sums[place.warp] = count;
}

/// `PassKind::count`. Each warp leaves its count in `Workspace::warp_sums`.
__device__ inline void run_count() {
  with_dtype(workspace().pass.scan.row.dtype, [&]<DType dtype>() { count_in_tiles<dtype>(); });
}

}  // namespace tombola::kernels::cuda
