#pragma once

// How a dialect changes what a sequence does. How it changes the reading of a body is in dialects/.

#include <array>

#include "tombola/params.hpp"

namespace tombola {

/// Whose beam search a request runs.
enum class BeamRules : std::uint8_t { tombola, vllm, transformers };

/// A snapshot stores only the dialect's name, so a released row of rules never changes.
struct DialectRules {
  bool ignore_eos_bans_end_tokens = false;
  bool ignore_eos_covers_stop_tokens = false;
  bool min_tokens_holds_ignored_tokens = false;  ///< Even those that `ignore_eos` made ordinary.
  bool min_tokens_delays_stop_strings = false;
  /// Of the stop strings that one token completes, the first to end counts, not the first to begin.
  bool first_stop_string_to_end = false;
  bool shows_stop_token_with_strings = false;  ///< `include_stop_str_in_output` covers its text.
  bool skips_stray_biases = false;  ///< An id outside the vocabulary is no error in `logit_bias`.
  bool bias_follows_penalties = false;
  bool repetition_ignores_prompt = false;
  bool bad_words_begin_in_prompt = false;
  bool stop_token_is_no_bad_word = false;
  bool top_k_honours_min_keep = false;
  /// At temperature 0, processed logprobs describe the edited row and not its one survivor.
  bool greedy_reports_edited_row = false;
  BeamRules beams = BeamRules::tombola;
};

inline const DialectRules& rules_of(const Params& params) {
  static constexpr DialectRules vllm{.min_tokens_holds_ignored_tokens = true,
                                     .min_tokens_delays_stop_strings = true,
                                     .first_stop_string_to_end = true,
                                     .shows_stop_token_with_strings = true,
                                     .greedy_reports_edited_row = true,
                                     .beams = BeamRules::vllm};
  // In the order of `Dialect`.
  static constexpr auto table = std::to_array<DialectRules>({
      {},
      {.ignore_eos_bans_end_tokens = true, .skips_stray_biases = true},
      vllm,
      {.ignore_eos_covers_stop_tokens = true,
       .min_tokens_holds_ignored_tokens = true,
       .shows_stop_token_with_strings = true,
       .bias_follows_penalties = true,
       .repetition_ignores_prompt = true},
      vllm,  // Aphrodite is built on vLLM.
      {.bad_words_begin_in_prompt = true,
       .stop_token_is_no_bad_word = true,
       .top_k_honours_min_keep = true,
       .beams = BeamRules::transformers},
  });
  const auto index = static_cast<std::size_t>(params.dialect);
  return table[index < table.size() ? index : 0];
}

}  // namespace tombola
