#pragma once

#include <vector>

#include "kernels/history/string_matcher.hpp"
#include "kernels/history/tokens.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// One request's DRY breakers: the token ids and strings that no repeat may span. It reads only the
/// text of the tokens that it is asked about. Immutable; the vocabulary must outlive it.
class Breakers {
 public:
  /// How far the history's text has got into a breaker string.
  using State = StringMatcher::State;

  Breakers(const Vocabulary& vocabulary, const Params& params);

  /// Whether the token is a breaker by itself.
  bool contains(Token token, WorkMeter& work) const {
    State state = StringMatcher::start;
    return advance(state, token, work);
  }

  /// Reads the next token. Returns whether it is a breaker, or ends one that earlier tokens began.
  bool advance(State& state, Token token, WorkMeter& work) const;

  /// The state in which the token at `position` is read.
  State state_before(const Tokens& tokens, std::int32_t position, WorkMeter& work) const;

  /// The position after the latest breaker from `first` up to `end`, or `first` if there is none.
  std::int32_t after_latest(const Tokens& tokens, std::int32_t first, std::int32_t end,
                            WorkMeter& work) const;

  const std::vector<Token>& ids() const { return ids_; }
  const StringMatcher& strings() const { return strings_; }

  std::size_t memory_bytes() const;

 private:
  const Vocabulary* vocabulary_;
  std::vector<Token> ids_;  ///< Sorted.
  StringMatcher strings_;
};

}  // namespace tombola::kernels
