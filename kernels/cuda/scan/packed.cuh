#pragma once

// Logits as they are in memory: a 32-bit word holds one f32, or two 16-bit logits side by side.

#include <cuda_fp16.h>

#include "kernels/cuda/descriptor.hpp"
#include "kernels/cuda/warp.cuh"

namespace tombola::kernels::cuda {

/// Calls `run.template operator()<dtype>()`.
template <class Run>
__device__ inline auto with_dtype(DType dtype, const Run& run) {
  if (__builtin_expect(dtype == DType::bf16, 1)) return run.template operator()<DType::bf16>();
  if (dtype == DType::f32) return run.template operator()<DType::f32>();
  return run.template operator()<DType::f16>();
}

/// The logit in a word. For the 16-bit types, `half` says which of the two.
__device__ inline float logit_in(unsigned word, int half, DType dtype) {
  if (dtype == DType::f32) return __uint_as_float(word);
  if (dtype == DType::bf16) return __uint_as_float(half == 0 ? word << 16 : word & 0xFFFF0000);
  return __half2float(__ushort_as_half(static_cast<unsigned short>(word >> (16 * half))));
}

/// `__byte_perm` of a word and zero, without its masking of a selector that is not a constant.
__device__ inline unsigned select_bytes(unsigned word, unsigned selector) {
  unsigned result;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(result) : "r"(word), "r"(selector));
  return result;
}

/// As `ordered_bits`, the ends of the finite logits.
inline constexpr unsigned lowest_finite_bits = 0x00800000;
inline constexpr unsigned highest_finite_bits = 0xFF7FFFFF;

/// A word whose logits are negative infinity.
__device__ constexpr unsigned banned_word(DType dtype) {
  if (dtype == DType::f32) return 0xFF800000;
  return dtype == DType::f16 ? 0xFC00FC00 : 0xFF80FF80;
}

// These maxima and minima give a NaN if either side is one, so that a row's maximum shows whether
// it holds any.

__device__ inline float max_or_nan(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ inline float min_or_nan(float a, float b) {
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

template <DType dtype>
__device__ inline unsigned packed_max(unsigned a, unsigned b) {
  unsigned result;
  if constexpr (dtype == DType::f32) {
    result = __float_as_uint(max_or_nan(__uint_as_float(a), __uint_as_float(b)));
  } else if constexpr (dtype == DType::f16) {
    asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  } else {
    asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  }
  return result;
}

template <DType dtype>
__device__ inline unsigned packed_min(unsigned a, unsigned b) {
  unsigned result;
  if constexpr (dtype == DType::f32) {
    result = __float_as_uint(min_or_nan(__uint_as_float(a), __uint_as_float(b)));
  } else if constexpr (dtype == DType::f16) {
    asm("min.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  } else {
    asm("min.NaN.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  }
  return result;
}

/// Bans the logits of a word whose sign bit is set in `signs`, unless they are NaNs. It takes their
/// minimum with an infinity of that sign.
template <DType dtype>
__device__ inline unsigned packed_ban(unsigned word, unsigned signs) {
  unsigned limit;  // (signs | magnitudes) & banned, which the compiler makes two instructions.
  asm("lop3.b32 %0, %1, %2, %3, 0xA8;"
      : "=r"(limit)
      : "r"(signs), "n"(dtype == DType::f32 ? 0x7FFFFFFF : 0x7FFF7FFF), "r"(banned_word(dtype)));
  return packed_min<dtype>(word, limit);
}

/// Loads four words, which pass through L1 without pushing out the leader warp's stack.
__device__ inline uint4 load_streaming(const uint4* address) {
  uint4 words;
  asm volatile("ld.global.L1::evict_first.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(address));
  return words;
}

/// Starts a copy of 16 bytes from global to shared memory.
__device__ inline void copy_async(uint4* to, const uint4* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
}

/// The same, of which only the first `bytes` are read. The rest become zeros.
__device__ inline void copy_async(uint4* to, const uint4* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes)
               : "memory");
}

/// Waits for this thread's own.
__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

inline constexpr int sector_bytes = 32;

/// Starts a sector on its way to L2.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace tombola::kernels::cuda
