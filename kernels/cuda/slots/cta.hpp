#pragma once

// What the threads of a CTA do together in this folder's functions. Compiled for the CPU, a CTA is
// one thread, so tests without a GPU run the same code.

#include "kernels/stages/portable.hpp"

namespace tombola::kernels::cuda::cta {

#ifdef __CUDA_ARCH__
__device__ inline int rank() { return static_cast<int>(threadIdx.x); }
__device__ inline int size() { return static_cast<int>(blockDim.x); }
__device__ inline void barrier() { __syncthreads(); }
/// A barrier too.
__device__ inline bool any(bool mine) { return __syncthreads_or(mine) != 0; }
/// Orders this thread's accesses for other CTAs. `__threadfence` promises more, and takes longer.
__device__ inline void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
__device__ inline int lowest_bit(std::uint32_t bits) { return __ffs(static_cast<int>(bits)) - 1; }
__device__ inline int count_bits(std::uint32_t bits) { return __popc(bits); }

template <class T>
__device__ T fetch_add(T& word, T amount) {
  return atomicAdd(&word, amount);
}
template <class T>
__device__ void raise_to(T& word, T value) {
  atomicMax(&word, value);
}
__device__ inline std::uint32_t fetch_or(std::uint32_t& word, std::uint32_t bits) {
  return atomicOr(&word, bits);
}
__device__ inline void clear_bits(std::uint32_t& word, std::uint32_t bits) {
  atomicAnd(&word, ~bits);
}
#else
TOMBOLA_SHARED int rank() { return 0; }
TOMBOLA_SHARED int size() { return 1; }
TOMBOLA_SHARED void barrier() {}
TOMBOLA_SHARED bool any(bool mine) { return mine; }
TOMBOLA_SHARED void fence() {}
TOMBOLA_SHARED int lowest_bit(std::uint32_t bits) { return __builtin_ctz(bits); }
TOMBOLA_SHARED int count_bits(std::uint32_t bits) { return __builtin_popcount(bits); }

template <class T>
TOMBOLA_SHARED T fetch_add(T& word, T amount) {
  return (word += amount) - amount;
}
template <class T>
TOMBOLA_SHARED void raise_to(T& word, T value) {
  word = larger(word, value);
}
TOMBOLA_SHARED std::uint32_t fetch_or(std::uint32_t& word, std::uint32_t bits) {
  const std::uint32_t before = word;
  word |= bits;
  return before;
}
TOMBOLA_SHARED void clear_bits(std::uint32_t& word, std::uint32_t bits) { word &= ~bits; }
#endif

TOMBOLA_SHARED bool leads() { return rank() == 0; }

/// Shares out the numbers from `first` up to `end`.
template <class Visit>
TOMBOLA_SHARED void for_each(std::int32_t first, std::int32_t end, const Visit& visit) {
  for (std::int32_t i = first + rank(); i < end; i += size()) visit(i);
}

/// The same, for long ranges. A thread has several `load(i)` on their way from memory at once, and
/// then calls `visit(i, loaded)` for each.
template <class Load, class Visit>
TOMBOLA_SHARED void for_each_loaded(std::int32_t first, std::int32_t end, const Load& load,
                                    const Visit& visit) {
  const int stride = size();
  for (std::int32_t i = first + rank(); i < end; i += 4 * stride) {
    const auto at = [&](int k) { return smaller(i + k * stride, end - 1); };
    const auto a = load(i);
    const auto b = load(at(1));
    const auto c = load(at(2));
    const auto d = load(at(3));
    // One call, and selections in place of an array, keep the code short and in registers.
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int k = 0; k < 4 && i + k * stride < end; ++k) {
      visit(i + k * stride, k == 0 ? a : k == 1 ? b : k == 2 ? c : d);
    }
  }
}

/// Has a barrier, unless the range is empty.
template <class Test>
TOMBOLA_SHARED bool any_of(std::int32_t first, std::int32_t end, const Test& test) {
  if (first >= end) return false;
  bool found = false;
  for_each(first, end, [&](std::int32_t i) { found = found || test(i); });
  return any(found);
}

/// Four words that move as one.
struct alignas(16) Quad {
  std::uint32_t w0, w1, w2, w3;

  TOMBOLA_SHARED bool empty() const { return (w0 | w1 | w2 | w3) == 0; }
};

/// Copies objects that are aligned to 16 bytes. A barrier must follow.
template <class T>
TOMBOLA_SHARED void copy(T* to, const T* from, std::int32_t count = 1) {
  static_assert(alignof(T) % sizeof(Quad) == 0);
#ifdef __CUDA_ARCH__
  asm volatile("" ::: "memory");  // The compiler must not rely on the types.
  for_each_loaded(
      0, count * static_cast<int>(sizeof(T) / sizeof(Quad)),
      [&](std::int32_t i) { return reinterpret_cast<const Quad*>(from)[i]; },
      [&](std::int32_t i, Quad quad) { reinterpret_cast<Quad*>(to)[i] = quad; });
  asm volatile("" ::: "memory");
#else
  std::memcpy(static_cast<void*>(to), from, count * sizeof(T));
#endif
}

/// Calls `visit(token)` for each set bit of a bitmap, and clears the bitmap.
template <class Visit>
TOMBOLA_SHARED void drain(std::uint32_t* bitmap, std::int32_t words, const Visit& visit) {
  for_each_loaded(
      0, words / 4, [&](std::int32_t i) { return !reinterpret_cast<Quad*>(bitmap)[i].empty(); },
      [&](std::int32_t i, bool has_bits) {
        for (std::int32_t word = 4 * i; has_bits && word < 4 * i + 4; ++word) {
          for (std::uint32_t bits = bitmap[word]; bits != 0; bits &= bits - 1) {
            visit(word * 32 + lowest_bit(bits));
          }
          bitmap[word] = 0;
        }
      });
}

}  // namespace tombola::kernels::cuda::cta
