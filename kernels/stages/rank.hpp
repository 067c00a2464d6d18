#pragma once

#include "kernels/stages/portable.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// A value and a token in one integer. The larger key ranks first: value descending, id ascending.
using Key = std::uint64_t;

/// No number has either of these keys.
inline constexpr Key no_key = 0;
inline constexpr Key nan_key = ~Key{0};

/// Maps floats to integers of the same order, with -0 = +0.
TOMBOLA_SHARED std::uint32_t ordered_bits(float value) {
  const auto bits = same_bits<std::int32_t>(value + 0.0F);
  return static_cast<std::uint32_t>(bits) ^ (static_cast<std::uint32_t>(bits >> 31) | 0x80000000U);
}

TOMBOLA_SHARED float from_ordered_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  // bits ^ (~signs | 0x80000000), which the compiler makes two instructions.
  asm("lop3.b32 %0, %1, %2, 0x80000000, 0x4B;"
      : "=r"(bits)
      : "r"(bits), "r"(static_cast<std::int32_t>(bits) >> 31));
  return same_bits<float>(bits);
#else
  return same_bits<float>((bits >> 31) != 0 ? bits ^ 0x80000000U : ~bits);
#endif
}

TOMBOLA_SHARED Key make_key(float value, Token token) {
  return (Key{ordered_bits(value)} << 32) | ~static_cast<std::uint32_t>(token);
}

TOMBOLA_SHARED float value_of(Key key) {
  return from_ordered_bits(static_cast<std::uint32_t>(key >> 32));
}

TOMBOLA_SHARED Token token_of(Key key) {
  return static_cast<Token>(~static_cast<std::uint32_t>(key));
}

/// Bounds on the keys of all the tokens with this value.
TOMBOLA_SHARED Key first_key_at(float value) { return make_key(value, 0); }
TOMBOLA_SHARED Key last_key_at(float value) { return Key{ordered_bits(value)} << 32; }

/// An interval of keys, with both ends included. The ends need not be keys of real tokens.
struct KeyRange {
  Key first = nan_key;
  Key last = no_key;

  TOMBOLA_SHARED bool contains(Key key) const { return key <= first && key >= last; }
};

TOMBOLA_SHARED KeyRange overlap(KeyRange a, KeyRange b) {
  return {smaller(a.first, b.first), larger(a.last, b.last)};
}

}  // namespace tombola::kernels
