#pragma once

// A warp tile in a warp's registers. A lane has 64 consecutive bytes: a group of 16-bit logits, or
// half a group of f32.

#include "kernels/cuda/scan/tiled_row.cuh"

namespace tombola::kernels::cuda {

/// The part of a tile that need not know the type of its logits when it is compiled.
class TileWords {
 public:
  /// Waits for the staged tile, and takes it. The next can then be staged.
  ///
  /// If the row is not aligned, a lane's first chunk starts with logits of the lane before. They
  /// are replaced with its own last logits, from the next lane's first chunk. That rotates its
  /// logits, which changes neither their maximum nor their sum.
  __device__ explicit TileWords(const TiledRow& row) : skipped_bytes_(row.skipped_bytes()) {
    wait_for_copies();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < lane_chunks; ++i) {
      const uint4 chunk = row.staged_chunk(i);
      words_[4 * i] = chunk.x;
      words_[4 * i + 1] = chunk.y;
      words_[4 * i + 2] = chunk.z;
      words_[4 * i + 3] = chunk.w;
    }
    if (skipped_bytes_ != 0) {
      const uint4 next = row.next_staged_chunk();
      const unsigned own[] = {next.x, next.y, next.z, next.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned foreign = low_bits(8 * skipped_bytes_ - 32 * i);
        words_[i] = (words_[i] & ~foreign) | (own[i] & foreign);
      }
    }
    __syncwarp();
  }

  /// Calls `visit(logit, bit)` for this lane's logits, in a loop that takes one from each word in a
  /// round. The same short code thus serves bf16 and f32. `bits` are those that `visit` sets.
  template <class Visit>
  __device__ void visit_in_rounds(DType dtype, unsigned& bits, const Visit& visit) const {
    // These select the bytes of a logit, and put them at the top of a word.
    const bool wide = dtype == DType::f32;
    const unsigned last = wide ? 0x3210 : 0x1044;
#pragma unroll 1
    for (unsigned bytes = wide ? last : 0x3244;; bytes = last) {
      bits <<= 1;
#pragma unroll
      for (int i = 0; i < words; ++i) {
        const unsigned word = select_bytes(words_[i], bytes);
        visit(dtype == DType::f16 ? logit_in(word, 1, dtype) : __uint_as_float(word),
              1U << (wide ? i : 2 * i));
      }
      if (bytes == last) return;
    }
  }

  template <class Visit>
  __device__ void visit_in_rounds(DType dtype, const Visit& visit) const {
    unsigned none = 0;
    visit_in_rounds(dtype, none, [&](float logit, unsigned /*bit*/) { visit(logit); });
  }

 protected:
  static constexpr int words = 4 * lane_chunks;

  unsigned words_[words];
  int skipped_bytes_;
};

/// Adds up what the lanes of a block have.
__device__ inline std::uint64_t sum_over_block(std::uint64_t sum, DType dtype) {
#pragma unroll
  for (int distance = 1; distance < groups_per_block; distance *= 2) {
    sum += __shfl_xor_sync(all_lanes, sum, distance);
  }
  return dtype == DType::f32 ? sum + __shfl_xor_sync(all_lanes, sum, groups_per_block) : sum;
}

template <DType dtype>
class WarpTile : public TileWords {
 public:
  static constexpr bool wide = dtype == DType::f32;
  static constexpr int lane_tokens = wide ? 16 : 32;
  static constexpr int tokens = lane_tokens * warp_size;
  /// A bit for each of a lane's tokens.
  static constexpr unsigned all = wide ? 0xFFFF : ~0U;

  static __device__ Token first_token(int tile) { return tile * tokens + lane() * lane_tokens; }

  /// A lane's bits of a bitmap's word.
  static __device__ unsigned bits_of(unsigned word) {
    return wide ? word >> (lane() % 2 * lane_tokens) & all : word;
  }

  /// A bit for each of a lane's tokens, from `first` on, that the row has.
  static __device__ unsigned existing(Token first, int size) {
    return low_bits(size - first) & all;
  }

  __device__ explicit WarpTile(const TileWords& tile) : TileWords(tile) {}
  __device__ explicit WarpTile(const TiledRow& row) : TileWords(row) {}

  /// Bans this lane's tokens whose bits are set. A NaN stays.
  __device__ void ban(unsigned bits) {
    if (wide) bits = __byte_perm(bits, 0, 0x1010);
    bits = __funnelshift_l(bits, bits, rotation());
#pragma unroll
    for (int i = 0; i < words; ++i) {
      // One multiplication moves the bits of the word's tokens to the places of their signs.
      const unsigned signs =
          wide ? bits << (31 - i)
               : __byte_perm(bits, 0, 0x4440 + i / 4) * (0x40008000U >> i % 4 * 2);
      words_[i] = packed_ban<dtype>(words_[i], signs);
    }
  }

  /// Of this lane's group. A NaN if that holds one.
  __device__ float group_maximum() const {
    unsigned maxima[lane_chunks];
#pragma unroll
    for (int i = 0; i < words; ++i) {
      unsigned& maximum = maxima[i % lane_chunks];
      maximum = i < lane_chunks ? words_[i] : packed_max<dtype>(maximum, words_[i]);
    }
    const unsigned both = packed_max<dtype>(packed_max<dtype>(maxima[0], maxima[1]),
                                            packed_max<dtype>(maxima[2], maxima[3]));
    const unsigned other = wide ? __shfl_xor_sync(all_lanes, both, 1) : both;
    return max_or_nan(logit_in(both, 0, dtype), logit_in(other, 1, dtype));
  }

  /// The least of this lane's logits, none of which is a NaN.
  __device__ float minimum() const {
    unsigned both = words_[0];
#pragma unroll
    for (const unsigned word : words_) both = packed_min<dtype>(both, word);
    return fminf(logit_in(both, 0, dtype), logit_in(both, 1, dtype));
  }

  /// Calls `visit(logit, bit)` for this lane's logits. `token_bits` turns such bits into those of
  /// its tokens.
  template <class Visit>
  __device__ void visit(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < lane_tokens; ++i) {
      visit(logit_in(words_[wide ? i : i / 2], i % 2, dtype), 1U << i);
    }
  }

  __device__ unsigned token_bits(unsigned bits) const {
    if (wide) bits = __byte_perm(bits, 0, 0x1010);
    return __funnelshift_r(bits, bits, rotation()) & all;
  }

  /// A bit for each of this lane's tokens whose logit is at least `low`. None reaches a NaN.
  __device__ unsigned from(float low) const {
    unsigned bits = 0;
    visit([&](float logit, unsigned bit) {
      if (logit >= low) bits |= bit;
    });
    return token_bits(bits);
  }

 private:
  __device__ int rotation() const { return skipped_bytes_ / (wide ? 4 : 2); }
};

}  // namespace tombola::kernels::cuda
