#pragma once

// The 16-bit formats, one value at a time.

#include <cstddef>

#include "kernels/stages/portable.hpp"
#include "tombola/logits.hpp"

namespace tombola::kernels {

TOMBOLA_SHARED float from_bf16(std::uint16_t bits) {
  return same_bits<float>(std::uint32_t{bits} << 16);
}

TOMBOLA_SHARED float from_f16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  float value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x400) {
    value = same_bits<float>((magnitude << 13) + ((magnitude >= 0x7C00 ? 224U : 112U) << 23));
  }
  return same_bits<float>(same_bits<std::uint32_t>(value) | ((bits & 0x8000U) << 16));
}

/// These two round to the nearest, ties to even, except that a finite value stays finite.
inline std::uint16_t to_bf16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = same_bits<std::uint32_t>(
      std::isinf(value) ? value : clamped(value, -0x1.FEp127F, 0x1.FEp127F));
  return static_cast<std::uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline std::uint16_t to_f16(float value) {
  if (std::isnan(value)) return 0x7E00;
  const std::uint32_t sign = (same_bits<std::uint32_t>(value) >> 16) & 0x8000U;
  if (std::isinf(value)) return static_cast<std::uint16_t>(sign | 0x7C00U);
  const float magnitude = smaller(std::fabs(value), 65504.F);
  const auto bits = same_bits<std::uint32_t>(magnitude);
  // Floats just above 0.5 are spaced like f16's subnormals, so the sum does the rounding.
  const std::uint32_t rounded =
      magnitude < 0x1p-14F
          ? same_bits<std::uint32_t>(magnitude + 0.5F) - same_bits<std::uint32_t>(0.5F)
          : (bits - (112U << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13;
  return static_cast<std::uint16_t>(sign | rounded);
}

/// `logits` may have any alignment.
inline float load_logit(const void* logits, DType dtype, std::ptrdiff_t index) {
  const auto* bytes = static_cast<const std::byte*>(logits);
  if (dtype == DType::f32) {
    float value = 0;
    std::memcpy(&value, bytes + index * 4, 4);
    return value;
  }
  std::uint16_t bits = 0;
  std::memcpy(&bits, bytes + index * 2, 2);
  return dtype == DType::f16 ? from_f16(bits) : from_bf16(bits);
}

inline void store_logit(void* logits, DType dtype, std::ptrdiff_t index, float value) {
  auto* bytes = static_cast<std::byte*>(logits);
  if (dtype == DType::f32) {
    std::memcpy(bytes + index * 4, &value, 4);
    return;
  }
  const std::uint16_t bits = dtype == DType::f16 ? to_f16(value) : to_bf16(value);
  std::memcpy(bytes + index * 2, &bits, 2);
}

}  // namespace tombola::kernels
