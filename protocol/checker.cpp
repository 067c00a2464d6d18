#include "protocol/checker.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <charconv>
#include <cmath>

namespace tombola {
namespace {

std::string spelled(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

#if defined(__x86_64__)
/// As unsigned numbers, so that a negative id is large. It takes one instruction for eight ids.
[[gnu::target("avx2")]] std::uint32_t largest_with_avx2(std::span<const Token> tokens) {
  constexpr std::size_t lanes = 32;
  std::array<std::uint32_t, lanes> largest{};
  for (; tokens.size() >= lanes; tokens = tokens.subspan(lanes)) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      largest[lane] = std::max(largest[lane], static_cast<std::uint32_t>(tokens[lane]));
    }
  }
  std::uint32_t result = std::ranges::max(largest);
  for (const Token token : tokens) result = std::max(result, static_cast<std::uint32_t>(token));
  return result;
}
#endif

/// Without a branch or an unsigned comparison, so that even SSE2 takes four ids at a time.
bool all_below(std::span<const Token> tokens, std::int32_t size) {
#if defined(__x86_64__)
  constexpr std::size_t long_list = 256;
  if (tokens.size() >= long_list && __builtin_cpu_supports("avx2")) {
    return std::cmp_less(largest_with_avx2(tokens), size);
  }
#endif
  constexpr std::size_t lanes = 16;
  const auto last = static_cast<std::uint32_t>(size - 1);
  const auto sign_if_outside = [last](Token token) {
    return static_cast<std::uint32_t>(token) | (last - static_cast<std::uint32_t>(token));
  };
  std::array<std::uint32_t, lanes> signs{};
  for (; tokens.size() >= lanes; tokens = tokens.subspan(lanes)) {
    for (std::size_t lane = 0; lane < lanes; ++lane) signs[lane] |= sign_if_outside(tokens[lane]);
  }
  std::uint32_t sign = 0;
  for (const Token token : tokens) sign |= sign_if_outside(token);
  for (const std::uint32_t lane : signs) sign |= lane;
  return sign >> 31 == 0;
}

}  // namespace

void Checker::require(bool holds, std::string_view field, std::string_view complaint) {
  if (holds || !status_.ok()) return;
  status_ = {Code::invalid_argument, std::string(field) + " " + std::string(complaint)};
}

void Checker::range(std::string_view field, double value, const Range& range) {
  if (!status_.ok()) return;
  if (!std::isfinite(value)) {
    require(false, field, "must be finite");
  } else if (range.excludes_low && value <= range.low) {
    require(false, field, "must be above " + spelled(range.low) + ", not " + spelled(value));
  } else if (value < range.low) {
    require(false, field, "must be at least " + spelled(range.low) + ", not " + spelled(value));
  } else if (value > range.high && !range.limit.empty()) {
    status_ = past_limit(field, range.limit, static_cast<std::int64_t>(range.high));
  } else if (value > range.high) {
    require(false, field, "must be at most " + spelled(range.high) + ", not " + spelled(value));
  } else if (!range.wide &&
             (std::abs(value) > FLT_MAX || (value != 0 && static_cast<float>(value) == 0))) {
    require(false, field, "does not fit a 32-bit float: " + spelled(value));
  }
}

void Checker::ids(std::string_view field, std::span<const Token> tokens,
                  std::int32_t vocabulary_size) {
  if (!status_.ok() || all_below(tokens, vocabulary_size)) return;
  const Token stray = *std::ranges::find_if(
      tokens, [&](Token token) { return token < 0 || token >= vocabulary_size; });
  require(false, field,
          "has token id " + std::to_string(stray) + ", outside the vocabulary of " +
              std::to_string(vocabulary_size));
}

}  // namespace tombola
