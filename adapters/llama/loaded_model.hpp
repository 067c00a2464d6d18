#pragma once

#include <llama-cpp.h>

#include <cstdint>

#include "tombola/llama_model.hpp"

namespace tombola::llama {

/// A loaded model and its context, with the limits that they were given.
struct LoadedModel {
  llama_model_ptr model;
  llama_context_ptr context;
  std::int32_t max_sequences = 0;
  std::int32_t context_tokens = 0;
  std::int32_t cache_tokens = 0;
  std::int32_t max_batch_tokens = 0;
  std::vector<Token> suppressed_tokens;
};

Result<LoadedModel> load_model(const LlamaOptions& options);

}  // namespace tombola::llama
