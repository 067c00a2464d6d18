#pragma once

// The two samplers whose arguments differ between versions of llama.cpp. These are templates, so
// that only the call that llama.h declares is compiled.

#include <llama.h>

#include <span>

#include "tombola/params.hpp"

namespace tombola::bench {

template <class Count>
llama_sampler* stock_penalties(Count vocabulary_size, Count window, const Params& params) {
  const auto repeat = static_cast<float>(params.repetition_penalty);
  const auto frequency = static_cast<float>(params.frequency_penalty);
  const auto presence = static_cast<float>(params.presence_penalty);
  if constexpr (requires { llama_sampler_init_penalties(window, 0.F, 0.F, 0.F); }) {
    return llama_sampler_init_penalties(window, repeat, frequency, presence);
  } else {
    return llama_sampler_init_penalties(vocabulary_size, window, repeat, frequency, presence);
  }
}

template <class Count>
llama_sampler* stock_dry(const llama_vocab* vocab, Count context_tokens, const Params& params,
                         std::span<const char*> breakers) {
  const auto multiplier = static_cast<float>(params.dry_multiplier);
  const auto base = static_cast<float>(params.dry_base);
  const Count window = params.dry_penalty_last_n < 0 ? context_tokens : params.dry_penalty_last_n;
  if constexpr (requires { llama_sampler_init_dry(vocab, 0.F, 0.F, 0, window, nullptr, 0); }) {
    return llama_sampler_init_dry(vocab, multiplier, base, params.dry_allowed_length, window,
                                  breakers.data(), breakers.size());
  } else {
    return llama_sampler_init_dry(vocab, context_tokens, multiplier, base,
                                  params.dry_allowed_length, window, breakers.data(),
                                  breakers.size());
  }
}

}  // namespace tombola::bench
