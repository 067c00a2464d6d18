#pragma once

// Rows in which a draw that overshoots, at either end of the random range, meets a banned token.

#include <array>
#include <string>
#include <vector>

#include "tests/support/random_cases.hpp"

namespace tombola::testing {

inline constexpr std::array end_point_sizes{3, 40, 1025, 9000, 50'257};
inline constexpr std::array end_point_bits{std::uint64_t{0}, ~std::uint64_t{0}};

struct EndPointCase {
  Case example;
  std::vector<bool> banned;  ///< By construction, and so without the kernels' help.
  std::string label;
};

/// Each way to ban a token with each sampler, as a draw and as a rejected draft.
std::vector<EndPointCase> end_point_cases(std::int32_t size);

}  // namespace tombola::testing
