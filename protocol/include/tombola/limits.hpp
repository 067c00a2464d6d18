#pragma once

#include <cstdint>

/// Past one of these, a call is refused with a message that names the limit.
namespace tombola::limits {

/// Keeps the sum of a row's 40-bit weights within 64 bits.
inline constexpr std::int32_t max_vocabulary = 1 << 20;

/// Prompt plus output, in tokens.
inline constexpr std::int32_t max_history = 1 << 22;

/// The most tokens that one row can rank: a GPU warp holds them in registers.
inline constexpr std::int32_t max_top_logprobs = 128;

}  // namespace tombola::limits
