#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tombola/request.hpp"
#include "tombola/status.hpp"
#include "tombola/token_set.hpp"

namespace tombola {

enum class Finish : std::uint8_t {
  none,
  stop,
  length,
  error,       ///< `Event::status` says which; a cancelled sequence ends this way too.
  repetition,  ///< `repetition_detection` found a loop.
};

/// What ended a sequence with `Finish::stop`: a stop or end token, one of `stop_sequences`, or one
/// of the strings of `stop`.
using StopReason = std::variant<std::monostate, Token, std::vector<Token>, std::string>;

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct Logprobs {
  float logprob = 0;
  std::int32_t rank = 0;  ///< From 1.
  std::vector<TokenLogprob> top;
};

/// A finished candidate of a beam search.
struct Hypothesis {
  std::vector<Token> tokens;
  std::string text;
  Finish finish = Finish::none;
  double logprob = 0;  ///< The sum of its tokens' processed logprobs.
  double score = 0;    ///< `logprob` over its length to the power of `length_penalty`.
};

/// A token, the end of a sequence, or both.
///
/// A step of a beam search gives one event to each sequence of the group, all in one batch. It has
/// a token, or is `dropped`; or the search is over, and every sequence of the group finishes.
struct Event {
  SequenceId sequence{};
  std::optional<Token> token;
  Finish finish = Finish::none;
  Status status;
  /// Text that is now safe to show: whole UTF-8 characters that cannot begin a stop string.
  std::string text;
  std::optional<Logprobs> logprobs;
  std::optional<Steering> steering;  ///< With mirostat or adaptive-p: keep it to resume from here.
  bool last = true;                  ///< False if more tokens of the same row follow, from a draft.

  /// The beam continues `parent`: replace its KV cache with a copy of that one's, then feed
  /// `token`. A parent always continues itself, so the copies of one step can be made in any order.
  std::optional<SequenceId> parent;
  /// The beam needs no KV cache and no row until an event gives it a parent.
  bool dropped = false;
  /// The best `n` of a beam search, best first, in the final event of the group's first sequence.
  std::vector<Hypothesis> hypotheses;

  StopReason stop_reason;
  /// With `return_entropy`: that of the distribution that the token was drawn from, in nats.
  std::optional<float> entropy;
  /// With `return_sampling_mask`: the tokens that survived the stages. Otherwise it is empty.
  TokenSet sampling_mask;
  /// One for each of `logprob_token_ids`; negative infinity for a banned token.
  std::vector<float> token_logprobs;
};

}  // namespace tombola
