#pragma once

// Reads a row eight consecutive logits at a time, which is a lane's share of a block.

#include "kernels/cuda/scan/packed.cuh"
#include "kernels/cuda/scan/weight_sum.cuh"

namespace tombola::kernels::cuda {

inline constexpr int vec_size = 8;

struct Vec8 {
  float logits[vec_size];

  /// Registers cannot be indexed at run time, so these two select instead.
  __device__ float at(int index) const {
    float logit = logits[0];
#pragma unroll
    for (int i = 1; i < vec_size; ++i) logit = index == i ? logits[i] : logit;
    return logit;
  }

  __device__ void set(int index, float logit) {
#pragma unroll
    for (int i = 0; i < vec_size; ++i) logits[i] = index == i ? logit : logits[i];
  }

  /// A bit for each logit that is at least `low`.
  __device__ unsigned from(float low) const {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      if (logits[i] >= low) bits |= 1U << i;
    }
    return bits;
  }
};

template <class AnyWeigher>
__device__ inline std::uint64_t weigh_vec(const Vec8& vec, const AnyWeigher& weigher) {
  WeightSum sum;
#pragma unroll
  for (const float logit : vec.logits) sum.add(weigher, logit);
  return sum.total(vec_size);
}

/// Eight logits as they are in memory. The 16-bit types fill only `first`.
struct PackedVec8 {
  uint4 first;
  uint4 second;
};

/// Loads a whole vector of an aligned row.
__device__ inline PackedVec8 load_packed(const void* logits, DType dtype, int vec) {
  const auto* words = static_cast<const uint4*>(logits);
  if (dtype != DType::f32) return {load_streaming(words + vec), {}};
  return {load_streaming(words + 2 * vec), load_streaming(words + 2 * vec + 1)};
}

/// Loads any vector, a logit at a time. What lies past the row's end reads as negative infinity.
__device__ inline PackedVec8 load_ragged(const void* logits, DType dtype, int vec, int size) {
  const int first = vec * vec_size;
  unsigned words[vec_size];
  if (dtype == DType::f32) {
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      words[i] = first + i < size ? __ldca(static_cast<const unsigned*>(logits) + first + i)
                                  : __float_as_uint(-infinity);
    }
    return {{words[0], words[1], words[2], words[3]}, {words[4], words[5], words[6], words[7]}};
  }
  const auto banned = static_cast<unsigned short>(banned_word(dtype));
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    words[i] =
        first + i < size ? __ldca(static_cast<const unsigned short*>(logits) + first + i) : banned;
  }
  return {{words[0] | words[1] << 16, words[2] | words[3] << 16, words[4] | words[5] << 16,
           words[6] | words[7] << 16},
          {}};
}

__device__ inline Vec8 widen(const PackedVec8& packed, DType dtype) {
  const unsigned words[] = {packed.first.x,  packed.first.y,  packed.first.z,  packed.first.w,
                            packed.second.x, packed.second.y, packed.second.z, packed.second.w};
  Vec8 vec;
  const auto widen_as = [&](DType known) {
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      vec.logits[i] = logit_in(words[known == DType::f32 ? i : i / 2], i % 2, known);
    }
  };
  // One branch for the whole vector.
  if (dtype == DType::f32) {
    widen_as(DType::f32);
  } else if (dtype == DType::bf16) {
    widen_as(DType::bf16);
  } else {
    widen_as(DType::f16);
  }
  return vec;
}

/// Starts a vector on its way to L2. It may lie past the row's end.
__device__ inline void prefetch_vec(const RowSource& row, int index) {
  if (index * vec_size >= row.size) return;
  prefetch(static_cast<const std::byte*>(row.logits) + index * vec_size * size_in_bytes(row.dtype));
}

__device__ inline void prefetch_edits(const EditSlot& slot, int index) {
  static_assert(vec_size * sizeof(TableEntry) == 2 * sector_bytes);
  prefetch(slot.marked + index * vec_size / 32);
  prefetch(slot.table + index * vec_size);
  prefetch(slot.table + index * vec_size + vec_size / 2);
  if (slot.planned != nullptr) prefetch(slot.planned + index * vec_size);
}

__device__ inline Vec8 read_unedited(const RowSource& row, int index) {
  const bool whole = is_aligned(row.logits) && (index + 1) * vec_size <= row.size;
  return widen(whole ? load_packed(row.logits, row.dtype, index)
                     : load_ragged(row.logits, row.dtype, index, row.size),
               row.dtype);
}

template <int count>
__device__ inline void read_unedited_logits(const RowSource& row, const Token (&tokens)[count],
                                            float (&logits)[count]) {
  const void* const from = row.logits;
  const DType dtype = row.dtype;
  if (dtype == DType::f32) {
#pragma unroll
    for (int i = 0; i < count; ++i) logits[i] = __ldca(static_cast<const float*>(from) + tokens[i]);
    return;
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    logits[i] = logit_in(__ldca(static_cast<const unsigned short*>(from) + tokens[i]), 0, dtype);
  }
}

/// A word of the row's mask, which it has.
__device__ inline unsigned mask_word(const RowSource& row, int index) {
  return index < row.mask_words ? __ldcg(row.mask + index) : 0;
}

/// Applies a token's edit, if it has one. The row has a slot.
__device__ inline float edited(const RowSource& row, Token token, float logit) {
  // The entry is read before its bit is known, so that the two loads overlap.
  const unsigned word = __ldcg(row.slot.marked + static_cast<unsigned>(token) / 32);
  const Edit edit = row.slot.at(token);
  if ((word >> (token & 31) & 1) != 0) return row.rule.apply(logit, edit);
  return row.rule.only_allowed ? -infinity : logit;
}

/// A token's logit and its word of the mask. Nothing waits for their loads until `masked` is
/// called.
class LoadedLogit {
 public:
  __device__ LoadedLogit(const RowSource& row, Token token) {
    if (row.mask != nullptr) allowed_ = mask_word(row, token >> 5);
    word_ = row.dtype == DType::f32
                ? __ldca(static_cast<const unsigned*>(row.logits) + token)
                : __ldca(static_cast<const unsigned short*>(row.logits) + token);
  }

  /// It is saturated too.
  __device__ float masked(const RowSource& row, Token token) const {
    const bool is_allowed = (allowed_ >> (token & 31) & 1) != 0;
    return fminf(logit_in(word_, 0, row.dtype), is_allowed ? FLT_MAX : -infinity);
  }

 private:
  unsigned word_;
  unsigned allowed_ = ~0U;
};

/// A token's logit, saturated, masked and edited. The row holds no NaN.
__device__ inline float read_logit(const RowSource& row, Token token) {
  const float logit = LoadedLogit(row, token).masked(row, token);
  return row.slot.marked != nullptr ? edited(row, token, logit) : logit;
}

/// A vector's bits of the row's mask and slot.
struct Vec8Bits {
  unsigned allowed = 0xFF;
  unsigned marked = 0;

  static __device__ Vec8Bits of(const RowSource& row, int index) {
    const auto byte_of = [&](const std::uint32_t* words) -> unsigned {
      return __ldcg(reinterpret_cast<const unsigned char*>(words) + index);
    };
    Vec8Bits bits;
    if (index * vec_size >= row.size) return bits;
    if (row.mask != nullptr) bits.allowed = index / 4 < row.mask_words ? byte_of(row.mask) : 0;
    if (row.slot.marked != nullptr) bits.marked = byte_of(row.slot.marked);
    return bits;
  }
};

/// Saturates, masks and edits. A NaN stays, banned or not. A logit that must end up under `floor`
/// may be left unedited.
__device__ inline void edit_vec(Vec8& vec, const RowSource& row, int index, Vec8Bits bits,
                                float floor) {
  const unsigned allowed = row.rule.only_allowed ? bits.allowed & bits.marked : bits.allowed;
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    vec.logits[i] = min_or_nan(vec.logits[i], (allowed >> i & 1) != 0 ? FLT_MAX : -infinity);
  }
  if (bits.marked == 0) return;
  unsigned marked = bits.marked & vec.from(row.rule.may_raise ? -infinity : floor);
#pragma unroll 1
  for (; marked != 0; marked &= marked - 1) {
    const int i = __ffs(static_cast<int>(marked)) - 1;
    vec.set(i, row.rule.apply(vec.at(i), row.slot.at(index * vec_size + i)));
  }
}

__device__ inline Vec8 read_vec(const RowSource& row, int index, float floor = -infinity) {
  const Vec8Bits bits = Vec8Bits::of(row, index);
  Vec8 vec = read_unedited(row, index);
  edit_vec(vec, row, index, bits, floor);
  return vec;
}

}  // namespace tombola::kernels::cuda
