#pragma once

// Arithmetic that gives the same bits on every CPU and GPU. The system's exp and log do not.

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#ifdef __CUDACC__
#define TOMBOLA_SHARED __host__ __device__ inline
#define TOMBOLA_SHARED_COLD __host__ __device__ __noinline__ inline
#else
#define TOMBOLA_SHARED inline
#define TOMBOLA_SHARED_COLD inline
#endif

namespace tombola::kernels {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr double log2_e = 1.4426950408889634;
inline constexpr double ln_2 = 0.6931471805599453;

template <class To, class From>
TOMBOLA_SHARED To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
TOMBOLA_SHARED T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
TOMBOLA_SHARED T smaller(T a, T b) {
  return a < b ? a : b;
}

/// A NaN becomes `low`.
template <class T>
TOMBOLA_SHARED T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

TOMBOLA_SHARED float saturated(float value) { return clamped(value, -FLT_MAX, FLT_MAX); }

TOMBOLA_SHARED float narrowed(double value) {
  return static_cast<float>(clamped<double>(value, -FLT_MAX, FLT_MAX));
}

/// Calls `work(i)` for each i below `count`. On a GPU the lanes of a warp run the stages in step,
/// and they share this out.
template <class Work>
TOMBOLA_SHARED void share_out(std::int32_t count, const Work& work) {
#ifdef __CUDA_ARCH__
  for (auto i = static_cast<std::int32_t>(threadIdx.x % 32); i < count; i += 32) work(i);
#else
  for (std::int32_t i = 0; i < count; ++i) work(i);
#endif
}

template <class T>
TOMBOLA_SHARED void store_once(T* out, T value) {
  share_out(1, [&](std::int32_t /*only*/) { *out = value; });
}

/// floor(a * b / 2^64)
TOMBOLA_SHARED std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
#endif
}

/// For a finite x >= 0. Zero gives -1023, which no weight can tell from negative infinity.
TOMBOLA_SHARED double portable_log2(double x) {
  // Splits x into 2^exponent * m with m in [sqrt(1/2), sqrt(2)), where the atanh series is quick.
  const auto bits = same_bits<std::int64_t>(x);
  const std::int64_t exponent = (bits - 0x3FE6A09E667F3BCD) >> 52;
  const auto m = same_bits<double>(bits - (exponent << 52));
  const double s = (m - 1) / (m + 1);
  const double s2 = s * s;
  const double tail = 1. / 9 + s2 * (1. / 11 + s2 * (1. / 13 + s2 * (1. / 15)));
  const double series = 1 + s2 * (1. / 3 + s2 * (1. / 5 + s2 * (1. / 7 + s2 * tail)));
  return static_cast<double>(exponent) + 2 * log2_e * s * series;
}

/// Saturates at 2^-1000 and 2^1000.
TOMBOLA_SHARED_COLD double portable_exp2(double x) {
  x = clamped<double>(x, -1000, 1000);
  const double whole = std::floor(x + 0.5);
  const double y = (x - whole) * ln_2;
  double series = 1;
  for (int term = 12; term > 0; --term) series = 1 + series * y / term;
  return series * same_bits<double>((static_cast<std::int64_t>(whole) + 1023) << 52);
}

}  // namespace tombola::kernels
