#pragma once

#include <cstddef>
#include <cstdint>

namespace tombola {

/// The 32-bit words of a row's mask, which has a bit for each token.
constexpr std::size_t mask_words(std::int32_t vocabulary_size) {
  return (static_cast<std::size_t>(vocabulary_size) + 31) / 32;
}

}  // namespace tombola
