#pragma once

// A warp tile: 1,024 consecutive logits in a warp's registers. Eight lanes share each of its four
// blocks. A lane loads them in chunks of 16 bytes, and each of its chunks is in another group.

#include "kernels/cuda/scan/chunked_row.cuh"
#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

inline constexpr int blocks_per_tile = tile_size / block_size;
inline constexpr int lanes_per_block = warp_size / blocks_per_tile;

template <DType dtype>
class WarpTile {
 public:
  static constexpr int bytes = tile_size * (dtype == DType::f32 ? 4 : 2);

  /// Loads a tile of an aligned row in whole cache lines. What lies past `size`, a multiple of 8,
  /// reads as negative infinity.
  __device__ void load_aligned(const void* logits, int tile, int size) {
    const int first =
        (tile * blocks_per_tile + lane() / lanes_per_block) * chunks * lanes_per_block +
        lane() % lanes_per_block;
    const uint4* const from = static_cast<const uint4*>(logits) + first;
    if ((tile + 1) * tile_size <= size) {
#pragma unroll
      for (int i = 0; i < chunks; ++i) chunks_[i] = load_streaming(from + i * lanes_per_block);
      return;
    }
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      chunks_[i] = {banned, banned, banned, banned};
      if (first + i * lanes_per_block < size / logits_per_chunk) {
        chunks_[i] = load_streaming(from + i * lanes_per_block);
      }
    }
  }

  /// The group of the tile whose maximum this lane gets after `load_aligned`.
  static __device__ int aligned_group_of_lane() {
    return wide ? lane() : (lane() & ~7) | (lane() & 3) << 1 | (lane() >> 2 & 1);
  }

  /// Loads a tile of any row. Lane i gets the maximum of group i, and speaks for that group in
  /// `ban` and `count_from`.
  ///
  /// If the row is not aligned, a group's first chunk starts with logits of the group before. They
  /// are replaced with the group's own last logits, from the next group's first chunk. That rotates
  /// the group, which changes neither its maximum nor its sum.
  __device__ void load_any(const ChunkedRow& row, int tile) {
    const int part = lane() % chunks;
    const int first = (tile * warp_size + lane() - part) * chunks + part;
    const int foreign_bytes = part == 0 ? row.skipped_bytes : 0;
    const uint4* const from = row.chunks + first;
    uint4 after{};
    if ((tile + 1) * bytes + (row.skipped_bytes != 0 ? 16 : 0) <= row.end_bytes) {
#pragma unroll
      for (int i = 0; i < chunks; ++i) chunks_[i] = load_streaming(from + i * chunks);
      if (foreign_bytes != 0) after = load_streaming(from + chunks * chunks);
    } else {
      const uint4 last = row.last_chunk(banned);
#pragma unroll
      for (int i = 0; i <= chunks; ++i) {
        uint4& chunk = i < chunks ? chunks_[i] : after;
        const int beyond = first + i * chunks - row.end_bytes / 16;
        chunk = {banned, banned, banned, banned};
        if (beyond < 0) chunk = load_streaming(from + i * chunks);
        if (beyond == 0) chunk = last;
      }
    }
    if (row.skipped_bytes == 0) return;
    const auto mend = [&](unsigned& word, unsigned next, int index) {
      const unsigned foreign = __funnelshift_lc(~0U, 0, max(8 * foreign_bytes - 32 * index, 0));
      word = (word & ~foreign) | (next & foreign);
    };
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      const uint4& next = i + 1 < chunks ? chunks_[i + 1] : after;
      mend(chunks_[i].x, next.x, 0);
      mend(chunks_[i].y, next.y, 1);
      mend(chunks_[i].z, next.z, 2);
      mend(chunks_[i].w, next.w, 3);
    }
  }

  /// Bans the tokens of this lane's group whose bits are set. A NaN stays.
  __device__ void ban(unsigned tokens, const ChunkedRow& row) {
    const unsigned rotated = __funnelshift_l(tokens, tokens, row.skipped_bytes / (wide ? 4 : 2));
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      const unsigned group = __shfl_sync(all_lanes, rotated, i, chunks);
      const unsigned bits =
          wide ? group >> (lane() % chunks * 4) : __byte_perm(group, 0, 0x4440 + lane() % chunks);
      const auto ban_word = [&](unsigned& word, int index) {
        // One multiplication moves the bits of the word's tokens to the places of their signs.
        word =
            packed_ban<dtype>(word, bits * (wide ? 1U << (31 - index) : 0x40008000U >> 2 * index));
      };
      ban_word(chunks_[i].x, 0);
      ban_word(chunks_[i].y, 1);
      ban_word(chunks_[i].z, 2);
      ban_word(chunks_[i].w, 3);
    }
  }

  /// A NaN if the group holds one.
  __device__ float group_maximum() const {
    constexpr auto larger_of = [](unsigned a, unsigned b) { return packed_max<dtype>(a, b); };
    unsigned maxima[chunks];
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      maxima[i] =
          larger_of(larger_of(chunks_[i].x, chunks_[i].y), larger_of(chunks_[i].z, chunks_[i].w));
    }
    // Each step hands half of a lane's groups to its partner, and takes over the other half.
#pragma unroll
    for (int half = chunks / 2; half > 0; half /= 2) {
      const bool upper = (lane() & half) != 0;
#pragma unroll
      for (int i = 0; i < half; ++i) {
        const unsigned theirs =
            __shfl_xor_sync(all_lanes, upper ? maxima[i] : maxima[i + half], half);
        maxima[i] = larger_of(upper ? maxima[i + half] : maxima[i], theirs);
      }
    }
    const float first = logit_in(maxima[0], 0, dtype);
    return wide ? first : max_or_nan(first, logit_in(maxima[0], 1, dtype));
  }

  /// Prepares to weigh a block whose top is the largest float, as which an infinite logit counts.
  /// No smaller logit has any weight beside that, so those become bans, and the others a new top of
  /// 0.
  __device__ void saturate(float& top) {
    if (top != FLT_MAX) return;
    top = 0;
    const auto saturate_word = [](unsigned& word) {
      const unsigned low = logit_in(word, 0, dtype) >= FLT_MAX ? 0 : 0x0000FFFF;
      const unsigned high = logit_in(word, 1, dtype) >= FLT_MAX ? 0 : 0xFFFF0000;
      word = banned & (low | high);
    };
#pragma unroll
    for (uint4& chunk : chunks_) {
      saturate_word(chunk.x);
      saturate_word(chunk.y);
      saturate_word(chunk.z);
      saturate_word(chunk.w);
    }
  }

  /// The sum of the weights in this lane's block, by each weigher. No logit is infinite.
  template <int count>
  __device__ void block_sums(const Weigher (&weighers)[count], std::uint64_t (&sums)[count]) const {
    WeightSum mine[count];
    visit_logits([&](float logit) {
#pragma unroll
      for (int i = 0; i < count; ++i) mine[i].add(weighers[i], logit);
    });
#pragma unroll
    for (int i = 0; i < count; ++i) {
      sums[i] = mine[i].total(chunks * logits_per_chunk);
#pragma unroll
      for (int distance = 1; distance < lanes_per_block; distance *= 2) {
        sums[i] += __shfl_xor_sync(all_lanes, sums[i], distance);
      }
    }
  }

  /// How many of this lane's logits reach the bound of their group. None reaches a NaN.
  __device__ int count_from(float bound) const {
    int count = 0;
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      count += count_in(chunks_[i], __shfl_sync(all_lanes, bound, i, chunks));
    }
    return count;
  }

 private:
  static constexpr bool wide = dtype == DType::f32;
  static constexpr int logits_per_chunk = wide ? 4 : 8;
  /// Of a lane, and also of a group.
  static constexpr int chunks = group_size / logits_per_chunk;
  static constexpr unsigned banned = banned_word(dtype);

  static __device__ float logit_at(const uint4& chunk, int index) {
    const unsigned words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
    return logit_in(words[wide ? index : index / 2], index % 2, dtype);
  }

  static __device__ int count_in(const uint4& chunk, float bound) {
    int count = 0;
#pragma unroll
    for (int i = 0; i < logits_per_chunk; ++i) count += logit_at(chunk, i) >= bound ? 1 : 0;
    return count;
  }

  template <class Visit>
  __device__ void visit_logits(const Visit& visit) const {
#pragma unroll
    for (const uint4& chunk : chunks_) {
#pragma unroll
      for (int i = 0; i < logits_per_chunk; ++i) visit(logit_at(chunk, i));
    }
  }

  uint4 chunks_[chunks];
};

}  // namespace tombola::kernels::cuda
