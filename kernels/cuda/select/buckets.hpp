#pragma once

#include "kernels/stages/rank.hpp"

namespace tombola::kernels::cuda {

/// Divides the keys into `count` consecutive ranges, for a histogram. The first and the last take
/// in everything beyond, so a poor guess of the keys' extent costs time and not correctness.
class Buckets {
 public:
  static constexpr int most = 960;

  Buckets() = default;

  /// If the extent's ends differ, they fall in different buckets.
  TOMBOLA_SHARED explicit Buckets(KeyRange extent, int count = most)
      : first_(extent.first), count_(count) {
    // Steps of equal value spread logits well. A power of two keeps the edges exact.
    const float high = value_of(extent.first);
    const float low = value_of(extent.last);
    if (high > low) {
#ifdef __CUDA_ARCH__
      const auto steps = __float_as_uint(__fdividef(static_cast<float>(count - 2), high - low));
#else
      const auto steps = same_bits<std::uint32_t>(static_cast<float>(count - 2) / (high - low));
#endif
      const float inverse = larger(same_bits<float>(steps & 0x7F800000U), 1.0F);
      if (inverse <= 0x1p100F && larger(std::fabs(high), std::fabs(low)) * inverse < 0x1p22F) {
        inverse_width_ = inverse;
        origin_ = std::floor(high * inverse);
        return;
      }
    }
    // Ties and near ties are told apart by steps of equal key.
    const Key span = extent.first - smaller(extent.first, extent.last);
#ifdef __CUDA_ARCH__
    shift_ = larger(32 + __clz(count - 1) - __clzll(static_cast<long long>(span)), 0);
#endif
    while ((span >> shift_) >= static_cast<Key>(count)) ++shift_;
  }

  /// `value` is that of `key`.
  TOMBOLA_SHARED int of(Key key, float value) const {
    return by_value() ? of_value(value) : of_key(key);
  }

  TOMBOLA_SHARED bool by_value() const { return inverse_width_ != 0; }

  TOMBOLA_SHARED int of_value(float value) const {
    const float steps = std::fmin(
        std::fmax(value * inverse_width_, origin_ - static_cast<float>(count_ - 1)), origin_);
#ifdef __CUDA_ARCH__
    // Adding this leaves an integer in the low bits, where a conversion takes a slower unit.
    constexpr float magic = 0x1.8p23F;
    return __float_as_int(origin_ + magic) - __float_as_int(__fadd_rd(steps, magic));
#else
    return static_cast<int>(origin_) - static_cast<int>(std::floor(steps));
#endif
  }

  TOMBOLA_SHARED int of_key(Key key) const {
    return static_cast<int>(smaller<Key>((first_ - smaller(key, first_)) >> shift_, count_ - 1));
  }

  TOMBOLA_SHARED float lowest_value_of(int bucket) const {
    // The width is a power of two, so its exponent is the mirror image of its inverse's.
    const auto width = same_bits<float>(0x7F000000U - same_bits<std::uint32_t>(inverse_width_));
    return (origin_ - static_cast<float>(bucket)) * width;
  }

  /// The lowest key of a bucket.
  TOMBOLA_SHARED Key last_of(int bucket) const {
    if (bucket == count_ - 1) return no_key;
    if (by_value()) return last_key_at(lowest_value_of(bucket));
    const Key steps = static_cast<Key>(bucket) + 1;
    return steps > (first_ >> shift_) ? no_key : first_ - (steps << shift_) + 1;
  }

  TOMBOLA_SHARED KeyRange range_of(int bucket) const {
    return {bucket == 0 ? nan_key : last_of(bucket - 1) - 1, last_of(bucket)};
  }

 private:
  Key first_ = 0;
  int count_ = 0;
  int shift_ = 0;
  float inverse_width_ = 0;
  float origin_ = 0;
};

}  // namespace tombola::kernels::cuda
