#pragma once

// Reads every block of a row, a warp to a block and a vector to a lane.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

/// A warp's share of a row.
struct BlockRange {
  int first;
  int end;
  int stride;
};

__device__ inline BlockRange share_of(const WorkerPlace& place, const RowSource& row) {
  return {place.warp, block_count(row.size), place.warps};
}

/// `sweep` for whole blocks of an aligned row with nothing to apply. Returns the next block.
template <DType dtype, class Visit>
__device__ inline int sweep_plain(const void* logits, BlockRange blocks, const Visit& visit) {
  int block = blocks.first;
  if (block >= blocks.end) return block;
  PackedVec8 packed = load_packed(logits, dtype, block * warp_size + lane());
#pragma unroll 1
  for (; block < blocks.end; block += blocks.stride) {
    Vec8 vec = widen(packed, dtype);
#pragma unroll
    for (float& logit : vec.logits) logit = fminf(logit, FLT_MAX);
    const int next = min(block + blocks.stride, blocks.end - 1);
    packed = load_packed(logits, dtype, next * warp_size + lane());
    visit(vec, block);
  }
  return block;
}

/// Calls `visit(vec, block)` with the whole warp. `floor` is that of `edit_vec`.
template <class Visit>
__device__ inline void sweep(const RowSource& row, BlockRange blocks, float floor,
                             const Visit& visit) {
  const void* const logits = row.logits;
  const DType dtype = row.dtype;
  const int whole_blocks = is_aligned(logits) ? row.size / block_size : 0;
  const bool has_bits = !row.is_unedited();
  // The usual rows have loops of their own, which take a sixth fewer instructions.
  const BlockRange plain{blocks.first, has_bits ? 0 : whole_blocks, blocks.stride};
  if (dtype == DType::bf16) blocks.first = sweep_plain<DType::bf16>(logits, plain, visit);
  if (dtype == DType::f32) blocks.first = sweep_plain<DType::f32>(logits, plain, visit);
  if (blocks.first >= blocks.end) return;
  PackedVec8 packed;
  Vec8Bits bits;
  const auto load = [&](int block) {
    const int index = block * warp_size + lane();
    packed = block < whole_blocks ? load_packed(logits, dtype, index)
                                  : load_ragged(logits, dtype, index, row.size);
    if (has_bits) bits = Vec8Bits::of(row, index);
  };
  load(blocks.first);
#pragma unroll 1
  for (int block = blocks.first; block < blocks.end; block += blocks.stride) {
    Vec8 vec = widen(packed, dtype);
    if (has_bits) {
      edit_vec(vec, row, block * warp_size + lane(), bits, floor);
    } else {
#pragma unroll
      for (float& logit : vec.logits) logit = min_or_nan(logit, FLT_MAX);
    }
    if (block + blocks.stride < blocks.end) load(block + blocks.stride);
    visit(vec, block);
  }
}

struct Interval {
  float low;
  float high;

  __device__ bool contains(float logit) const { return logit >= low && logit <= high; }
};

/// A range of rank keys as bounds on logits, which take a third of the instructions to compare. The
/// range holds no bans.
class KeyBounds {
 public:
  __device__ explicit KeyBounds(KeyRange range) : range_(range) {
    const auto low = static_cast<unsigned>(range.last >> 32);
    const auto high = static_cast<unsigned>(range.first >> 32);
    // The bits just under those of zero are those of negative zero, which would let zero in.
    const auto upper = [](unsigned bits) {
      return from_ordered_bits(bits == 0x7FFFFFFF ? bits - 1 : bits);
    };
    with_ties_ = {from_ordered_bits(low), upper(high)};
    without_ties_ = {from_ordered_bits(low + 1), upper(high - 1)};
  }

  /// Bans what it must of a vector for the interval to hold just the range's tokens of it.
  __device__ Interval clip(Vec8& vec, Token first) const {
    const auto mine = static_cast<unsigned>(first) / vec_size;
    const auto top = static_cast<unsigned>(token_of(range_.first)) / vec_size;
    const auto bottom = static_cast<unsigned>(token_of(range_.last)) / vec_size;
    if (mine == top || mine == bottom) {
#pragma unroll
      for (int i = 0; i < vec_size; ++i) {
        if (!range_.contains(make_key(vec.logits[i], first + i))) vec.logits[i] = -infinity;
      }
    }
    return {mine > bottom ? without_ties_.low : with_ties_.low,
            mine < top ? without_ties_.high : with_ties_.high};
  }

 private:
  KeyRange range_;
  Interval with_ties_;
  Interval without_ties_;
};

}  // namespace tombola::kernels::cuda
