#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tombola/params.hpp"

namespace tombola {

/// Never reused, so a stale id touches nothing.
enum class SequenceId : std::uint64_t {};

struct Request {
  Params params;
  std::vector<Token> prompt;
  /// To resume: the tokens generated so far. With the same seed, the sequence goes on as it would
  /// have.
  std::vector<Token> output;
  std::int32_t sample = 0;  ///< The sample index of the first sequence; the others count up.
};

/// What an accepted request is given.
struct Admission {
  SequenceId sequence{};              ///< The first of `sequences`.
  std::vector<SequenceId> sequences;  ///< One for each of the request's `n` samples.
  std::uint64_t seed = 0;
  std::vector<std::string> warnings;
};

}  // namespace tombola
