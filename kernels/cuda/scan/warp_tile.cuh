#pragma once

// A warp tile: 1,024 consecutive logits in a warp's registers. Eight lanes share each of its four
// blocks, and read it in whole lines, so a lane has a few logits of every group of its block.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

inline constexpr int blocks_per_tile = tile_size / block_size;
inline constexpr int lanes_per_block = warp_size / blocks_per_tile;

/// Whether a float becomes a 64-bit integer sooner than a split one. It rounds the same way. GPUs
/// with little double precision are slow at it.
#if __CUDA_ARCH__ == 900
inline constexpr bool converts_quickly = true;
#else
inline constexpr bool converts_quickly = false;
#endif

template <DType dtype>
class WarpTile {
 public:
  /// What lies past `size`, a multiple of 8, reads as negative infinity.
  __device__ void load(const void* logits, int tile, int size) {
    const int first =
        (tile * blocks_per_tile + lane() / lanes_per_block) * words * lanes_per_block +
        lane() % lanes_per_block;
    const uint4* const from = static_cast<const uint4*>(logits) + first;
    if ((tile + 1) * tile_size <= size) {
#pragma unroll
      for (int i = 0; i < words; ++i) words_[i] = load_streaming(from + i * lanes_per_block);
      return;
    }
#pragma unroll
    for (int i = 0; i < words; ++i) {
      words_[i] = {banned, banned, banned, banned};
      if (first + i * lanes_per_block < size / logits_per_word) {
        words_[i] = load_streaming(from + i * lanes_per_block);
      }
    }
  }

  /// The group of the tile whose maximum this lane gets.
  static __device__ int group_of_lane() {
    return wide ? lane() : (lane() & ~7) | (lane() & 3) << 1 | (lane() >> 2 & 1);
  }

  /// A NaN if the group holds one.
  __device__ float group_maximum() const {
    unsigned maxima[words];
#pragma unroll
    for (int i = 0; i < words; ++i) {
      maxima[i] =
          packed_max(packed_max(words_[i].x, words_[i].y), packed_max(words_[i].z, words_[i].w));
    }
    // Each step hands half of a lane's groups to its partner, and takes over the other half.
#pragma unroll
    for (int half = words / 2; half > 0; half /= 2) {
      const bool upper = (lane() & half) != 0;
#pragma unroll
      for (int i = 0; i < half; ++i) {
        const unsigned theirs =
            __shfl_xor_sync(all_lanes, upper ? maxima[i] : maxima[i + half], half);
        maxima[i] = packed_max(upper ? maxima[i + half] : maxima[i], theirs);
      }
    }
    return wide ? logit_in(maxima[0], 0)
                : max_or_nan(logit_in(maxima[0], 0), logit_in(maxima[0], 1));
  }

  /// The sum of the weights in this lane's block.
  __device__ std::uint64_t block_sum(const Weigher& weigher) const {
    SplitInteger split;
    std::uint64_t sum = 0;
#pragma unroll
    for (const uint4& word : words_) {
      const unsigned parts[] = {word.x, word.y, word.z, word.w};
#pragma unroll
      for (int i = 0; i < logits_per_word; ++i) {
        const float logit = logit_in(parts[wide ? i : i / 2], i % 2);
        if constexpr (converts_quickly) {
          sum += __float2ull_rn(weigher.real_weight(logit));
        } else {
          const SplitInteger weight = weigher.split_weight(logit);
          split = {split.high + weight.high, split.low + weight.low};
        }
      }
    }
    if constexpr (!converts_quickly) sum = split.joined(words * logits_per_word);
#pragma unroll
    for (int distance = 1; distance < lanes_per_block; distance *= 2) {
      sum += __shfl_xor_sync(all_lanes, sum, distance);
    }
    return sum;
  }

 private:
  static constexpr bool wide = dtype == DType::f32;
  static constexpr int logits_per_word = wide ? 4 : 8;
  static constexpr int words = tile_size / warp_size / logits_per_word;
  static constexpr unsigned banned = wide                  ? 0xFF800000
                                     : dtype == DType::f16 ? 0xFC00FC00
                                                           : 0xFF80FF80;

  /// Of one f32, or of two 16-bit logits side by side.
  static __device__ unsigned packed_max(unsigned a, unsigned b) {
    unsigned result;
    if constexpr (wide) {
      result = __float_as_uint(max_or_nan(__uint_as_float(a), __uint_as_float(b)));
    } else if constexpr (dtype == DType::f16) {
      asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
    } else {
      asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
    }
    return result;
  }

  static __device__ float logit_in(unsigned part, int half) {
    if constexpr (wide) return __uint_as_float(part);
    if constexpr (dtype == DType::bf16)
      return __uint_as_float(half == 0 ? part << 16 : part & 0xFFFF0000);
    return __half2float(__ushort_as_half(static_cast<unsigned short>(part >> (16 * half))));
  }

  uint4 words_[words];
};

}  // namespace tombola::kernels::cuda
