#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "tombola/vocabulary.hpp"

namespace tombola {

/// A set of token ids: a list if it is small, and otherwise a bitmask.
struct TokenSet {
  /// The ids in ascending order, or else the words of a mask in the layout of `Row::mask`.
  std::vector<std::int32_t> values;
  bool is_bitmask = false;

  bool contains(Token token) const {
    if (!is_bitmask) return std::binary_search(values.begin(), values.end(), token);
    const auto word = static_cast<std::size_t>(token) / 32;
    return word < values.size() &&
           (static_cast<std::uint32_t>(values[word]) >> token % 32 & 1) != 0;
  }

  /// In ascending order.
  std::vector<Token> ids() const {
    if (!is_bitmask) return values;
    std::vector<Token> ids;
    for (std::size_t word = 0; word < values.size(); ++word) {
      for (auto bits = static_cast<std::uint32_t>(values[word]); bits != 0; bits &= bits - 1) {
        ids.push_back(static_cast<Token>(word * 32) + std::countr_zero(bits));
      }
    }
    return ids;
  }

  bool operator==(const TokenSet&) const = default;
};

}  // namespace tombola
