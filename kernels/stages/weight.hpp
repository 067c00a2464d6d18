#pragma once

// Probabilities are integers, so a sum does not depend on the order of its terms. Every operation
// here is part of what a seed means: vector code must round exactly as these functions do.

#include "kernels/stages/portable.hpp"

namespace tombola::kernels {

/// The weight of the best token.
inline constexpr int weight_bits = 40;
inline constexpr std::uint64_t full_weight = std::uint64_t{1} << weight_bits;

/// An integer as two 32-bit words, `high * 2^20 + low`, each offset by the bits of its magic
/// number. A lane can add 1,024 of them without widening, and take off the offsets at the end.
struct SplitInteger {
  static constexpr int low_bits = 20;
  static constexpr float high_magic = 0x1.8p43F;
  static constexpr float low_magic = 0x1.8p23F;

  std::uint32_t high = 0;
  std::uint32_t low = 0;

  /// round(a * b), for a product in [0, 2^42).
  static TOMBOLA_SHARED SplitInteger rounded_product(float a, float b) {
    const float coarse = std::fma(a, b, high_magic);
    const float fine = std::fma(a, b, (high_magic + low_magic) - coarse);
    return {same_bits<std::uint32_t>(coarse), same_bits<std::uint32_t>(fine)};
  }

  TOMBOLA_SHARED void operator+=(SplitInteger other) {
    high += other.high;
    low += other.low;
  }

  /// The value of a sum of `terms` split integers.
  TOMBOLA_SHARED std::uint64_t joined(std::uint32_t terms = 1) const {
    const std::uint32_t coarse = high - terms * same_bits<std::uint32_t>(high_magic);
    const auto fine = static_cast<std::int32_t>(low - terms * same_bits<std::uint32_t>(low_magic));
    return (std::uint64_t{coarse} << low_bits) + static_cast<std::uint64_t>(std::int64_t{fine});
  }
};

/// Turns a logit into `round(2^40 * exp2((z - top) * scale))`.
struct Weigher {
  /// Adding this rounds to an integer, and leaves the biased exponent of 2^(n + 40) in the low
  /// bits.
  static constexpr float exponent_magic = 0x1.8p23F + 127 + weight_bits;
  /// The minimax polynomial for 2^f on [-1/2, 1/2] with p(0) = 1. Its relative error is 1.1e-7.
  static constexpr float c1 = 0x1.62e42ap-1F;
  static constexpr float c2 = 0x1.ebf9bcp-3F;
  static constexpr float c3 = 0x1.c6b752p-5F;
  static constexpr float c4 = 0x1.3cea88p-7F;
  static constexpr float c5 = 0x1.5bba14p-10F;

  float top = 0;     ///< Finite, and no logit weighed is above it.
  float scale = 1;   ///< log2(e) / temperature
  float lowest = 0;  ///< The gap at which a weight has rounded to zero.

  static TOMBOLA_SHARED Weigher make(float top, float scale) {
    return {top, scale, -(weight_bits + 2) / scale};
  }

  struct Factors {
    float mantissa;
    float power;
  };

  TOMBOLA_SHARED float gap(float logit) const {
#ifdef __CUDA_ARCH__
    return fmaxf(logit - top, lowest);  // One instruction, where the comparison takes two.
#else
    return larger(logit - top, lowest);
#endif
  }

  /// Of the weight whose exponent is the product of the two arguments.
  static TOMBOLA_SHARED Factors factors_of(float gap, float scale) {
    const float shifted = std::fma(gap, scale, exponent_magic);
    const float f = std::fma(gap, scale, exponent_magic - shifted);
    const float tail = std::fma(std::fma(c5, f, c4), f, c3);
    const float mantissa = std::fma(std::fma(std::fma(tail, f, c2), f, c1), f, 1.0F);
    return {mantissa, same_bits<float>(same_bits<std::uint32_t>(shifted) << 23)};
  }

  TOMBOLA_SHARED Factors factors(float logit) const { return factors_of(gap(logit), scale); }

  TOMBOLA_SHARED SplitInteger split_weight(float logit) const {
    const Factors parts = factors(logit);
    return SplitInteger::rounded_product(parts.mantissa, parts.power);
  }

  TOMBOLA_SHARED std::uint64_t weight(float logit) const { return split_weight(logit).joined(); }

  /// The weight before it is rounded to an integer.
  TOMBOLA_SHARED float real_weight(float logit) const {
    const Factors parts = factors(logit);
    return parts.mantissa * parts.power;
  }

  /// The weight times -log2(weight / 2^40).
  TOMBOLA_SHARED SplitInteger split_information(float logit) const {
    return SplitInteger::rounded_product(real_weight(logit), -gap(logit) * scale);
  }
};

/// The bounds keep `Weigher::lowest` finite and normal. Past them a float shows no difference.
TOMBOLA_SHARED float scale_at(double temperature) {
  return static_cast<float>(clamped(log2_e / temperature, 0x1p-60, 0x1p60));
}

// A row that no stage has cut is weighed in one pass, before its maximum is known: each block of
// ids is weighed against its own maximum, and its sum is scaled by that maximum's weight in the
// row. A token's weight is then the step that it adds to the scaled running sum of its block.

inline constexpr int block_size = 256;

/// Below this scale a token 1,024 under the best, which counts as banned, could still have weight.
inline constexpr float min_block_scale = 0.125F;

/// The top against which a block is weighed. `maximum` is negative infinity if all of it is banned.
TOMBOLA_SHARED float block_top(float maximum) { return saturated(maximum); }

/// floor(block_sum * weight_of_maximum / 2^40)
TOMBOLA_SHARED std::uint64_t scaled_block_sum(std::uint64_t block_sum,
                                              std::uint64_t weight_of_maximum) {
  return multiply_high(block_sum << 15, weight_of_maximum << 9);
}

}  // namespace tombola::kernels
