#pragma once

// This library is preloaded into llama-server, so the loader finds its definitions of llama.cpp's
// functions before the stock ones. It is not linked to llama.cpp, and knows none of its C++ types.

#include <llama.h>

#include <string>

// The functions of llama.cpp's common/sampling.h that are used here. Their argument types are part
// of their symbols, so a version that changes one is noticed.
// NOLINTBEGIN(readability-identifier-naming)
struct common_sampler;
struct common_params_sampling;
// NOLINTEND(readability-identifier-naming)

common_sampler* common_sampler_init(const llama_model* model, common_params_sampling& params);
void common_sampler_free(common_sampler* sampler);
llama_sampler* common_sampler_get(const common_sampler* sampler);
llama_token common_sampler_sample(common_sampler* sampler, llama_context* context, int index,
                                  bool grammar_first);
llama_token_data_array* common_sampler_get_candidates(common_sampler* sampler, bool sort);

namespace tombola::llama::server {

/// The definition that one of this library's functions hides, or null.
void* hidden_definition(void* function);

template <auto& Function>
auto* stock() {
  static void* const hidden = hidden_definition(reinterpret_cast<void*>(&Function));
  return reinterpret_cast<decltype(&Function)>(hidden);
}

/// Writes a line to standard error, where the server's own log goes.
void say(const std::string& message);

}  // namespace tombola::llama::server
