#pragma once

// What the dialects of vLLM and SGLang share.

#include <array>
#include <string_view>

#include "protocol/reading.hpp"

namespace tombola::json {

/// The settings of engines for local use, which SillyTavern sends to these two as well.
inline constexpr auto local_samplers = std::to_array<std::string_view>({"samplers",
                                                                        "dynatemp_range",
                                                                        "dynatemp_exponent",
                                                                        "top_n_sigma",
                                                                        "typical_p",
                                                                        "top_a",
                                                                        "epsilon_cutoff",
                                                                        "eta_cutoff",
                                                                        "xtc_probability",
                                                                        "xtc_threshold",
                                                                        "min_keep",
                                                                        "mirostat",
                                                                        "mirostat_tau",
                                                                        "mirostat_eta",
                                                                        "adaptive_target",
                                                                        "adaptive_decay",
                                                                        "repeat_last_n",
                                                                        "dry_multiplier",
                                                                        "dry_base",
                                                                        "dry_allowed_length",
                                                                        "dry_penalty_last_n",
                                                                        "dry_sequence_breakers",
                                                                        "no_repeat_ngram_size",
                                                                        "early_stopping"});

inline constexpr std::int32_t openai_completion_tokens = 16;

/// Limits a request that sets no length, unless it is a chat, which goes on until the model ends
/// it.
inline void default_length(Reading& reading, std::int32_t tokens) {
  const Value& request = reading.body().request();
  const bool is_chat = request.contains("messages") || request.contains("input");
  if (!is_chat && reading.source_of("max_tokens").empty()) reading.params().max_tokens = tokens;
}

}  // namespace tombola::json
