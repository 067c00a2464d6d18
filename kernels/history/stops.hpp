#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/history/phrases.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// The tokens, and runs of tokens, that end a request. Immutable; the parameters must outlive it.
class Stops {
 public:
  Stops(const Vocabulary& vocabulary, const Params& params)
      : tokens_(params.stop_token_ids), sequences_(params.stop_sequences, 0) {
    if (!params.ignore_eos) {
      tokens_.insert(tokens_.end(), vocabulary.end_tokens.begin(), vocabulary.end_tokens.end());
    }
    std::ranges::sort(tokens_);
  }

  std::span<const Token> tokens() const { return tokens_; }
  bool is_stop_token(Token token) const { return std::ranges::binary_search(tokens_, token); }

  bool ends_in_sequence(std::span<const Token> output) const {
    bool found = false;
    sequences_.for_each_ending(output, [&](const auto& /*sequence*/) { found = true; });
    return found;
  }

  std::size_t memory_bytes() const {
    return sizeof(Stops) - sizeof(Phrases) + heap_bytes(tokens_) + sequences_.memory_bytes();
  }

 private:
  std::vector<Token> tokens_;
  Phrases sequences_;
};

}  // namespace tombola::kernels
