#pragma once

#include "tests/support/random_cases.hpp"

namespace tombola::testing {

/// All that a draw gives back.
struct Drawn {
  kernels::DrawResult result;
  std::vector<TokenLogprob> top;
  std::vector<float> probabilities;
  // Only if the request has `return_entropy`.
  std::vector<std::int32_t> mask;
  std::vector<Token> named;
  std::vector<float> named_logprobs;
  float processed_logprob = 0;

  /// Of every bit.
  std::uint64_t digest() const;
};

Drawn draw(kernels::CpuBackend& backend, const Prepared& prepared);

/// On `LiteralRow`.
Drawn draw_literally(const Prepared& prepared);

/// `usual` times TOMBOLA_TEST_SCALE, for a longer search by hand.
std::uint64_t case_count(std::uint64_t usual);

}  // namespace tombola::testing
