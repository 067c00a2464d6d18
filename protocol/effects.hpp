#pragma once

// Which stages and edits a request turns on, once its profile and its `samplers` list have had
// their say.

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "protocol/dialect_rules.hpp"
#include "tombola/params.hpp"

namespace tombola {

inline std::span<const Stage> stage_order(const Params& params) {
  using enum Stage;
  static constexpr std::array vllm_order{temperature,    top_h,      top_n_sigma, min_p,
                                         top_k,          top_p,      typical_p,   top_a,
                                         epsilon_cutoff, eta_cutoff, xtc};
  static constexpr std::array llama_cpp_order{top_n_sigma, top_h, top_k,      typical_p,
                                              top_p,       min_p, top_a,      epsilon_cutoff,
                                              eta_cutoff,  xtc,   temperature};
  static constexpr std::array hf_order{temperature, top_h, top_n_sigma, top_k,
                                       top_p,       min_p, typical_p,   epsilon_cutoff,
                                       eta_cutoff,  top_a, xtc};
  if (params.samplers) return *params.samplers;
  if (params.profile == Profile::llama_cpp) return llama_cpp_order;
  return params.profile == Profile::hf ? hf_order : vllm_order;
}

inline bool is_listed(const Params& params, Stage stage) {
  return !params.samplers || std::ranges::find(*params.samplers, stage) != params.samplers->end();
}

inline bool is_edit(Stage stage) { return stage == Stage::penalties || stage == Stage::dry; }

/// Mirostat takes the place of every stage but the temperature.
inline bool is_replaced(const Params& params, Stage stage) {
  return params.mirostat != 0 && stage != Stage::temperature && !is_edit(stage);
}

/// `repeat_last_n`, or the profile's default for it.
inline std::optional<std::int32_t> penalty_window(const Params& params) {
  constexpr std::int32_t llama_cpp_window = 64;
  if (!params.repeat_last_n && params.profile == Profile::llama_cpp) return llama_cpp_window;
  return params.repeat_last_n;
}

inline bool sets_penalties(const Params& params) {
  return params.repetition_penalty != 1 || params.frequency_penalty != 0 ||
         params.presence_penalty != 0;
}

inline bool uses_penalties(const Params& params) {
  return sets_penalties(params) && penalty_window(params) != 0 &&
         is_listed(params, Stage::penalties);
}

inline bool uses_dry(const Params& params) {
  return params.dry_multiplier != 0 && params.dry_penalty_last_n != 0 &&
         is_listed(params, Stage::dry);
}

inline bool detects_repetition(const Params& params) {
  return params.repetition_max_pattern_size > 0;
}

/// Whether anything may force the end marker of a thought.
inline bool follows_thoughts(const Params& params) {
  return params.thinking_token_budget ||
         (detects_repetition(params) &&
          params.repetition_action == RepetitionAction::end_reasoning);
}

/// In transformers, a beam search with `do_sample` draws its candidates.
inline bool samples_beams(const Params& params) {
  return params.beam_width > 1 && rules_of(params).beams == BeamRules::transformers &&
         params.temperature != 0;
}

/// In transformers' beam search, the repetition penalty acts on logprobs and not on logits.
inline bool penalises_beam_scores(const Params& params) {
  return params.beam_width > 1 && rules_of(params).beams == BeamRules::transformers &&
         params.repetition_penalty != 1 && uses_penalties(params);
}

}  // namespace tombola
