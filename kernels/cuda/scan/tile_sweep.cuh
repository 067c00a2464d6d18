#pragma once

// Reads a whole row again, in tiles, for the tokens in a range of rank keys.

#include "kernels/cuda/scan/warp_tile.cuh"

namespace tombola::kernels::cuda {

/// The least logit that gets the tokens from `first` on to `key`, if the key's id is not among
/// them.
__device__ inline float least_reaching(Key key, Token first) {
  // Past the key's own id, a tie is not enough.
  const bool is_past = static_cast<unsigned>(first) > static_cast<unsigned>(token_of(key));
  const unsigned bits = static_cast<unsigned>(key >> 32) + (is_past ? 1 : 0);
  return bits > highest_finite_bits ? NAN : from_ordered_bits(bits);
}

/// One thread calls it once the pass has its query. `best` is the row's best key, or a bound on it.
__device__ inline void note_top_of_sweep(Key best) {
  Pass& pass = workspace().pass;
  pass.clips_top = pass.query.survivors.first < best || value_of(best) == FLT_MAX;
}

/// Whether a sweep down to `last` can judge every token by its logit alone. The row then has no
/// mask and no edits, nothing lies above the range, and `last` is the last id of a group or of all.
__device__ inline bool is_plain_sweep(Key last) {
  const Pass& pass = workspace().pass;
  return pass.scan.row.is_unedited() && !pass.clips_top && last % group_size == 0;
}

/// Calls `run.template operator()<dtype, is_plain>()`. Plain sweeps of the usual types have loops
/// of their own, which are shorter and need no stack.
template <class Run>
__device__ inline void with_kind_of_sweep(Key last, const Run& run) {
  const DType dtype = workspace().pass.scan.row.dtype;
  if (dtype == DType::bf16 && is_plain_sweep(last))
    return run.template operator()<DType::bf16, true>();
  if (dtype == DType::f32 && is_plain_sweep(last))
    return run.template operator()<DType::f32, true>();
  with_dtype(dtype, [&]<DType known>() { run.template operator()<known, false>(); });
}

/// For the tokens that can be judged by their logit, it calls `dense(logits, low, first)` with the
/// whole warp: a lane's tokens start at `first`, and those of the range have a logit of at least
/// `low`. The others, such as edited tokens, are banned in that tile, and before it their lanes
/// call `single(key)` for each that is in the range.
template <DType dtype, bool is_plain, class Single, class Dense>
__device__ inline void sweep_tiles(TilePlace place, KeyRange range, const Single& single,
                                   const Dense& dense) {
  using Tile = WarpTile<dtype>;
  const Pass& pass = workspace().pass;
  const RowSource& source = pass.scan.row;
  const TiledRow row(source.logits, source.size, dtype);
  row.stage(place.warp);
  row.prefetch_tile(place.warp + place.warps);
  const int size = source.size;
  unsigned next_allowed = ~0U;
  unsigned next_marked = 0;
  const auto load_bits = [&](int tile) {
    const Token first = Tile::first_token(tile);
    if (is_plain || first >= size) return;
    if (source.mask != nullptr) next_allowed = mask_word(source, first / 32);
    if (source.slot.marked != nullptr) next_marked = __ldcg(source.slot.marked + first / 32);
  };
  load_bits(place.warp);
#pragma unroll 1
  for (int tile = place.warp; tile * Tile::tokens < size; tile += place.warps) {
    const Token first = Tile::first_token(tile);
    Tile logits(row);
    row.stage(tile + place.warps);
    const float low = least_reaching(range.last, first);
    if constexpr (is_plain) {
      if ((tile + 1) * Tile::tokens > size) logits.ban(~Tile::existing(first, size));
    } else {
      const bool has_last =
          static_cast<unsigned>(token_of(range.last) - first) < Tile::lane_tokens - 1;
      const unsigned marked = Tile::bits_of(next_marked);
      const unsigned allowed = Tile::bits_of(next_allowed) & Tile::existing(first, size) &
                               (source.rule.only_allowed ? marked : ~0U);
      load_bits(tile + place.warps);
      unsigned singles = source.rule.may_raise ? marked : 0;
      const unsigned if_reaching = has_last ? ~0U : marked & ~singles;
      if (__any_sync(all_lanes, if_reaching != 0)) singles |= if_reaching & logits.from(low);
      if (pass.clips_top) singles |= logits.from(value_of(range.first));
      logits.ban(~allowed | marked | singles);
#pragma unroll 1
      for (singles &= allowed; singles != 0; singles &= singles - 1) {
        const Token token = first + lowest_bit(singles);
        const Key key = make_key(read_logit(source, token), token);
        if (range.contains(key)) single(key);
      }
      __syncwarp();
    }
    dense(logits, low, first);
  }
}

}  // namespace tombola::kernels::cuda
