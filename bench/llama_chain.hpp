#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <span>
#include <vector>

#include "tombola/params.hpp"

namespace tombola::bench {

struct LlamaChainOptions {
  std::int32_t vocabulary_size = 0;
  std::int32_t context_tokens = 0;  ///< What "all of history" means to llama.cpp.
  /// Without it DRY has no breakers.
  const llama_vocab* vocabulary = nullptr;
  bool greedy_sampler = false;  ///< End the chain with it, in place of a draw.
  /// llama.cpp leaves banned tokens in its array, where later stages count them. This adds a step
  /// of ours after each stage that takes them out: for comparing results, never times.
  bool remove_banned = false;
};

/// llama.cpp's own samplers with a request's settings, in the order of `samplers` or else in
/// llama.cpp's default order. It throws for a stage that llama.cpp does not have.
class LlamaChain {
 public:
  LlamaChain(const Params& params, const LlamaChainOptions& options);

  /// Adds a token of the prompt, or the one that was picked, to the history.
  void accept(Token token) { llama_sampler_accept(chain_.get(), token); }

  /// Fills the candidate array from the row, and applies the chain to it.
  Token pick(const float* row);

  /// What the last pick was drawn from.
  std::span<const llama_token_data> survivors() const { return {array_.data, array_.size}; }

  llama_sampler* native() const { return chain_.get(); }

 private:
  llama_sampler_ptr chain_;
  std::vector<llama_token_data> candidates_;
  llama_token_data_array array_{};
};

}  // namespace tombola::bench
