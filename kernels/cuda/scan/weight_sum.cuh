#pragma once

// A lane's sum of weights, in as few instructions as give the bits of `Weigher::weight`. Weighing
// is what bounds the scan of a 16-bit row.

#include "kernels/stages/weight.hpp"

namespace tombola::kernels::cuda {

/// Gives the weights of a `Weigher` in one instruction fewer, which pays in a loop. Its gap is a
/// fraction of a depth at which no weight is left, so the multiplier's own saturation to [0, 1]
/// does the clamping. That depth is a power of two, and so changes no rounding. An infinite logit
/// counts as the top.
struct SaturatingWeigher {
  __device__ SaturatingWeigher(float top, float scale_of_logits) {
    constexpr unsigned exponent_bits = 0x7F800000;
    constexpr float least_depth_bits = 64;
    const unsigned bits = __float_as_uint(scale_of_logits);
    scale = __uint_as_float((bits & ~exponent_bits) | __float_as_uint(-least_depth_bits));
    inverse_depth = __uint_as_float(bits & exponent_bits) * (1 / least_depth_bits);
    // The product would overflow. All other floats are so far from such a top that any depth does.
    if (fabsf(top) > 0x1p60F) inverse_depth = fminf(inverse_depth, 1);
    scaled_top = top * inverse_depth;
  }

  __device__ float gap(float logit) const {
    return __saturatef(fmaf(logit, -inverse_depth, scaled_top));
  }

  float scale;
  float inverse_depth;
  float scaled_top;
};

#if __CUDA_ARCH__ == 900

/// Hopper converts a float to a 64-bit integer quickly, and that rounds as a split integer does.
class WeightSum {
 public:
  template <class AnyWeigher>
  __device__ void add(const AnyWeigher& weigher, float logit) {
    // This is `Weigher::factors`, except that the power of two is added to the mantissa's exponent.
    // So the magic number loses the exponent's bias of 127. It must stay odd, or ties would round
    // the other way, so it loses 126, and the polynomial is halved.
    constexpr float magic = Weigher::exponent_magic - 126;
    const float gap = weigher.gap(logit);
    const float shifted = fmaf(gap, weigher.scale, magic);
    const float f = fmaf(gap, weigher.scale, magic - shifted);
    const float tail = fmaf(fmaf(Weigher::c5 / 2, f, Weigher::c4 / 2), f, Weigher::c3 / 2);
    const float half = fmaf(fmaf(fmaf(tail, f, Weigher::c2 / 2), f, Weigher::c1 / 2), f, 0.5F);
    sum_ +=
        __float2ull_rn(__uint_as_float(__float_as_uint(half) + (__float_as_uint(shifted) << 23)));
  }

  __device__ std::uint64_t total(int /*terms*/) const { return sum_; }

 private:
  std::uint64_t sum_ = 0;
};

#else

/// GPUs with little double precision are slow at that conversion.
class WeightSum {
 public:
  template <class AnyWeigher>
  __device__ void add(const AnyWeigher& weigher, float logit) {
    const Weigher::Factors parts = Weigher::factors_of(weigher.gap(logit), weigher.scale);
    sum_ += SplitInteger::rounded_product(parts.mantissa, parts.power);
  }

  /// `terms` is the number of weights that were added.
  __device__ std::uint64_t total(int terms) const { return sum_.joined(terms); }

 private:
  SplitInteger sum_;
};

#endif

/// `Weigher::weight`
template <class AnyWeigher>
__device__ inline std::uint64_t quick_weight(const AnyWeigher& weigher, float logit) {
  WeightSum sum;
  sum.add(weigher, logit);
  return sum.total(1);
}

}  // namespace tombola::kernels::cuda
