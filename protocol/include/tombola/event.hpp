#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tombola/request.hpp"
#include "tombola/status.hpp"

namespace tombola {

enum class Finish : std::uint8_t {
  none,
  stop,
  length,
  error,  ///< `Event::status` says which; a cancelled sequence ends this way too.
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct Logprobs {
  float logprob = 0;
  std::int32_t rank = 0;  ///< From 1.
  std::vector<TokenLogprob> top;
};

/// A token, the end of a sequence, or both.
struct Event {
  SequenceId sequence{};
  std::optional<Token> token;
  Finish finish = Finish::none;
  Status status;
  /// Text that is now safe to show: whole UTF-8 characters that cannot begin a stop string.
  std::string text;
  std::optional<Logprobs> logprobs;
};

}  // namespace tombola
