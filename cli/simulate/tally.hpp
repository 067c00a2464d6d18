#pragma once

#include <cstdint>
#include <vector>

namespace tombola::cli {

/// What the clients of a simulation have seen so far.
struct Tally {
  std::int32_t finished = 0;
  std::int32_t failed = 0;
  std::int64_t tokens = 0;
  double elapsed_s = 0;
  std::uint64_t checksum = 0;  ///< Of each request's tokens, in whatever order they finish.
  std::vector<double> submit_us;
  std::vector<double> first_token_us;
  std::vector<double> next_token_us;

  double tokens_per_s() const { return static_cast<double>(tokens) / elapsed_s; }
};

}  // namespace tombola::cli
