#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/history/phrases.hpp"
#include "protocol/dialect_rules.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// The tokens, and runs of tokens, that end a request. Immutable; the parameters must outlive it.
class Stops {
 public:
  Stops(const Vocabulary& vocabulary, const Params& params) : sequences_(params.stop_sequences, 0) {
    const DialectRules& rules = rules_of(params);
    const auto add = [&](std::span<const Token> tokens, bool is_ignored) {
      if (!is_ignored) tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
      if (params.min_tokens > 0 && (!is_ignored || rules.min_tokens_holds_ignored_tokens)) {
        held_.insert(held_.end(), tokens.begin(), tokens.end());
      }
    };
    add(params.stop_token_ids, params.ignore_eos && rules.ignore_eos_covers_stop_tokens);
    add(vocabulary.end_tokens, params.ignore_eos);
    std::ranges::sort(tokens_);
    if (rules.min_tokens_delays_stop_strings) tokens_before_strings_ = params.min_tokens;
  }

  /// Ascending.
  std::span<const Token> tokens() const { return tokens_; }
  /// The tokens that are held back until `min_tokens`.
  std::span<const Token> held_tokens() const { return held_; }
  /// No stop string can end within this many tokens of output.
  std::int32_t tokens_before_strings() const { return tokens_before_strings_; }
  bool is_stop_token(Token token) const { return std::ranges::binary_search(tokens_, token); }

  /// The first of the request's stop sequences that ends the output, or null.
  const std::vector<Token>* sequence_ending(std::span<const Token> output) const {
    const std::vector<Token>* found = nullptr;
    sequences_.for_each_ending(output, [&](const auto& sequence) {
      if (found == nullptr || &sequence < found) found = &sequence;
    });
    return found;
  }

  std::size_t memory_bytes() const {
    return sizeof(Stops) - sizeof(Phrases) + heap_bytes(tokens_) + heap_bytes(held_) +
           sequences_.memory_bytes();
  }

 private:
  std::vector<Token> tokens_;
  std::vector<Token> held_;
  Phrases sequences_;
  std::int32_t tokens_before_strings_ = 0;
};

}  // namespace tombola::kernels
