#pragma once

// The second half of a correction (correction.cuh): blocks are read again with their edits.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

/// An item of the list of stale blocks has the block in its low bits, and above them the place of
/// the block's first edit.
inline constexpr unsigned block_count_bound = limits::max_vocabulary / block_size;

/// Works out a block's share of the summary, with a whole warp.
__device__ inline void summarise_block(int block, const Vec8& vec, bool writes = true) {
  const Summary& summary = workspace().summary;
  float highest = vec.logits[0];
#pragma unroll
  for (const float logit : vec.logits) highest = fmaxf(highest, logit);
  unsigned of_group = ordered_bits(highest);
  const unsigned maximum = __reduce_max_sync(all_lanes, of_group);
#pragma unroll
  for (int distance = 1; distance < lanes_per_group; distance *= 2) {
    of_group = max(of_group, __shfl_xor_sync(all_lanes, of_group, distance));
  }
  if (writes && lane() % lanes_per_group == 0) {
    summary.group_maxima[block * groups_per_block + lane() / lanes_per_group] = of_group;
  }
  const SaturatingWeigher weigher(block_top(from_ordered_bits(maximum)),
                                  workspace().pass.scan.scale);
  const std::uint64_t sum = warp_sum_narrow(weigh_vec(vec, weigher));
  if (!writes || lane() != 0) return;
  summary.block_maxima[block] = maximum;
  summary.block_sums[block] = sum;
}

/// Reads a stale block again, with the logits that `Corrector` has left for its edited
/// tokens in the `ctas`. A dry run changes nothing.
__device__ __noinline__ inline void summarise_stale(unsigned stale, int ctas, bool is_dry_run) {
  const auto block = static_cast<int>(stale % block_count_bound);
  const auto first_edit = static_cast<int>(stale / block_count_bound);
  const RowSource& row = workspace().pass.scan.row;
  const int index = block * warp_size + lane();
  const Vec8Bits bits = Vec8Bits::of(row, index);
  Vec8 vec = read_unedited(row, index);
  edit_vec(vec, row, index, {.allowed = bits.allowed}, -infinity);
  const unsigned marked = is_dry_run ? 0 : bits.marked;
  const unsigned mine = __popc(marked);
  unsigned place = first_edit + warp_running_sum(mine) - mine;
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    const int rank = static_cast<int>(place / warp_size) & (ctas - 1);
    const float* const edited = workspace_of(rank).edited_logits + place;
    if ((marked >> i & 1) != 0) vec.logits[i] = *edited;
    place += marked >> i & 1;
  }
  summarise_block(block, vec, !is_dry_run);
}

/// For a row whose edits are not listed.
__device__ __noinline__ inline void summarise_all_blocks(int warps) {
  const RowSource& row = workspace().pass.scan.row;
#pragma unroll 1
  for (int block = warp_index(); block < block_count(row.size); block += warps) {
    if (const int next = (block + warps) * warp_size + lane(); next * vec_size < row.size) {
      prefetch_vec(row, next);
      prefetch_edits(row.slot, next);
    }
    summarise_block(block, read_vec(row, block * warp_size + lane()));
  }
}

}  // namespace tombola::kernels::cuda
