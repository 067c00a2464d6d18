#pragma once

#include <string>
#include <vector>

#include "kernels/history/lexicon.hpp"
#include "kernels/history/tokens.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// One request's DRY breakers. Immutable. The lexicon must outlive it.
class Breakers {
 public:
  Breakers(const Lexicon& lexicon, const Params& params);

  bool empty() const { return ids_.empty() && containing_.empty(); }

  /// Whether the token is a breaker by itself.
  bool contains(Token token) const;

  /// Whether the token at `position` is a breaker, or ends one that earlier tokens began.
  bool ends_at(const Tokens& tokens, std::int32_t position) const;

  /// The sets of tokens, which mostly belong to the lexicon, are not counted.
  std::size_t memory_bytes() const;

 private:
  /// Whether a string ends with the first `end` bytes of the token at `position`.
  bool string_ends_at(const Tokens& tokens, std::int32_t position, std::size_t end) const;

  const Vocabulary* vocabulary_;
  std::vector<Token> ids_;  ///< Sorted.
  std::vector<Lexicon::TokenSet> containing_;
  std::vector<std::string> reversed_;  ///< The strings of more than one byte, backwards. Sorted.
};

}  // namespace tombola::kernels
