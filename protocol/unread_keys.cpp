#include "protocol/unread_keys.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "protocol/dialect_rules.hpp"
#include "protocol/effects.hpp"
#include "protocol/field_readers.hpp"

namespace tombola::json {
namespace {

/// Keys for the rest of a server, and keys that only tune a setting of the next table, with a space
/// on either side of each.
constexpr std::string_view harmless_keys =
    // OpenAI
    " audio echo function_call functions input instructions messages metadata modalities model"
    " parallel_tool_calls prediction previous_response_id prompt prompt_cache_key reasoning"
    " reasoning_effort safety_identifier service_tier store stream stream_options suffix text"
    " tool_choice tools user verbosity"
    // llama-server
    " backend_sampling cache_prompt chat_format chat_parser generation_prompt grammar_lazy"
    " grammar_triggers grammar_type id_slot image_data input_extra input_prefix input_suffix lora"
    " n_cache_reuse n_discard n_keep parse_tool_calls preserved_tokens reasoning_budget_end_tag"
    " reasoning_budget_message reasoning_budget_start_tag reasoning_format response_fields"
    " return_progress return_tokens speculative.n_max speculative.n_min speculative.p_min"
    " timings_per_token"
    // vLLM and Aphrodite
    " add_generation_prompt add_special_tokens cache_salt chat_template chat_template_kwargs"
    " continue_final_message detokenize documents ec_transfer_params flat_logprobs"
    " include_reasoning kv_transfer_params media_io_kwargs mm_payload mm_processor_kwargs"
    " output_kind priority prompt_embeds prompt_logprob_start prompt_logprob_token_ids"
    " prompt_logprobs request_id return_mm_kwargs return_prompt_text return_token_ids"
    " return_token_offsets return_tokens_as_token_ids return_weight_versions"
    " routed_experts_prompt_start session_id skip_special_tokens smoothing_curve"
    " spaces_between_special_tokens stream_interval truncate_prompt_tokens truncation_side"
    // SGLang
    " custom_labels doc_split_options extra_key images_config input_ids logprob_start_len"
    " lora_path max_dynamic_patch min_dynamic_patch return_cached_tokens_details"
    " return_flat_raw_output_top_logprobs return_flat_raw_sampling_mask return_hidden_states"
    " return_input_ids_in_sglext return_meta_info return_output_ids_in_sglext"
    " return_prompt_token_ids return_routed_experts return_spec_tokens_details"
    " return_text_in_logprobs rid routed_experts_start_len separate_reasoning session_params"
    " stream_reasoning task thinking use_audio_in_video video_config"
    // transformers
    " _commit_hash _from_model_config assistant_confidence_threshold assistant_early_exit"
    " assistant_lookbehind bos_token_id cache_config cache_implementation compile_config"
    " continuous_batching_config decoder_start_token_id disable_compile is_assistant low_memory"
    " max_cache_len max_matching_ngram_size num_assistant_tokens num_assistant_tokens_schedule"
    " output_attentions output_hidden_states output_logits output_scores pad_token_id"
    " prefill_chunk_size prompt_lookup_num_tokens return_dict_in_generate speculation_type"
    " target_lookbehind transformers_version use_cache use_mtp"
    // SillyTavern, koboldcpp and Ollama
    " add_bos_token api_server api_type dynatemp_high dynatemp_low grammar_retain_state keep_alive"
    " legacy_api main_gpu max_context_length max_tokens_second memory negative_prompt num_batch"
    " num_ctx num_gpu num_keep num_thread quiet raw speculative_ngram system template trim_stop"
    " truncation_length use_mmap ";

/// A setting that is not applied. It is off if it is empty or has its off value.
struct OtherSetting {
  std::string_view key;
  double off = 0;  ///< False is 0 and true is 1.
  /// Whether the parameters do what it asks all the same.
  bool (*is_met)(const Given&, const Params&) = nullptr;
};

bool has_dynatemp(const Given& /*given*/, const Params& params) {
  return params.dynatemp_range > 0;
}

bool has_logprobs(const Given& /*given*/, const Params& params) { return !!params.logprobs; }
bool lacks_dry(const Given& /*given*/, const Params& params) { return !uses_dry(params); }
bool lacks_beams(const Given& /*given*/, const Params& params) { return params.beam_width == 1; }
bool is_plain_text(const Given& given, const Params& /*params*/) {
  return given.value == Value{{"type", "text"}};
}

template <int most>
bool is_at_most(const Given& given, const Params& /*params*/) {
  return number(given.value, given.key) <= most;
}

bool is_penalty_window(const Given& given, const Params& params) {
  return !uses_penalties(params) || penalty_window(params) == number(given.value, given.key);
}

bool bans_end_tokens(const Given& /*given*/, const Params& params) {
  return params.ignore_eos && rules_of(params).ignore_eos_bans_end_tokens;
}

bool are_banned(const Given& given, const Params& params) {
  std::set<Token> banned;
  for (const TokenBias& entry : params.logit_bias) {
    if (std::isinf(entry.bias)) banned.insert(entry.token);
  }
  return std::ranges::all_of(token_list(given.value, given.key),
                             [&](Token token) { return banned.contains(token); });
}

bool is_sample_count(const Given& given, const Params& params) {
  return number(given.value, given.key) == params.n;
}

bool ends_in_temperature(const Given& /*given*/, const Params& params) {
  const std::span<const Stage> order = stage_order(params);
  return params.temperature == 1 || (!order.empty() && order.back() == Stage::temperature);
}

constexpr auto other_settings = std::to_array<OtherSetting>({
    // Samplers
    {"tfs", 1},
    {"tfs_z", 1},
    {"smoothing_factor"},
    {"skew"},
    {"guidance_scale", 1},
    {"penalty_alpha"},
    {"dola_layers"},
    {"sampler_order"},
    {"watermark"},
    {"watermarking"},
    {"watermarking_config"},
    {"trace_decode_token_ids"},
    {"custom_logit_processor"},
    {"logits_processors"},
    {"token_healing"},
    {"remove_invalid_values"},
    // Penalties and bans
    {"rep_pen_range", 0, is_penalty_window},
    {"repetition_penalty_range", 0, is_penalty_window},
    {"rep_pen_slope", 1, is_at_most<0>},
    {"repetition_decay"},
    {"encoder_repetition_penalty", 1},
    {"encoder_no_repeat_ngram_size"},
    {"exponential_decay_length_penalty"},
    {"dry_max_ngram", 0, lacks_dry},
    {"dry_max_occurrences", 0, lacks_dry},
    {"dry_early_exit_match_len", 0, lacks_dry},
    {"banned_strings"},
    {"banned_tokens"},
    {"bad_words"},
    {"sequence_bias"},
    {"suppress_tokens"},
    {"begin_suppress_tokens"},
    {"forced_bos_token_id", -1},
    {"forced_eos_token_id", -1},
    {"ban_eos_token", 0, bans_end_tokens},
    // Beams
    {"best_of", 1, is_sample_count},
    {"num_beam_groups", 1},
    {"diversity_penalty"},
    {"renormalize_logits", 0, lacks_beams},
    {"constraints"},
    {"force_words_ids"},
    // Grammars, which a host applies through masks or a processor
    {"grammar"},
    {"grammar_string"},
    {"json_schema"},
    {"format"},
    {"response_format", 0, is_plain_text},
    {"structured_outputs"},
    {"structural_tag"},
    {"guided_choice"},
    {"guided_grammar"},
    {"guided_json"},
    {"guided_regex"},
    {"regex"},
    {"ebnf"},
    // Endings
    {"eos_token_id", -1},
    {"min_length"},
    {"stop_strings"},
    {"stop_regex"},
    {"no_stop_trim"},
    {"token_ids_logprob"},
    {"max_time"},
    {"t_max_predict_ms", 0, is_at_most<0>},
    {"n_indent"},
    {"reasoning_budget_tokens", -1},
    {"thinking_budget_tokens", -1},
    // Keys that we read, but not in every dialect
    {"adaptive_target", -1, is_at_most<0>},
    {"min_keep", 0, is_at_most<1>},
    {"dynamic_temperature", 0, has_dynatemp},
    {"dynatemp_min", 0, has_dynatemp},
    {"dynatemp_max", 0, has_dynatemp},
    {"n_probs", 0, has_logprobs},
    {"top_logprobs_num", 0, has_logprobs},
    {"return_logprob", 0, has_logprobs},
    {"custom_token_bans", 0, are_banned},
    {"temperature_last", 0, ends_in_temperature},
    {"use_beam_search"},
    {"do_sample", 1},
});

bool is_off(const OtherSetting& setting, const Given& given, const Params& params) {
  const Value& value = given.value;
  if (value.is_string() && value.get_ref<const std::string&>().empty()) return true;
  if (value.is_structured() && value.empty()) return true;
  if (setting.is_met != nullptr && setting.is_met(given, params)) return true;
  if (value.is_boolean() || value == "true" || value == "false") {
    return (boolean(value, given.key) ? 1 : 0) == setting.off;
  }
  return number(value, given.key) == setting.off;
}

/// For a parameter that the dialect lacks, or a name for it that lost to another.
bool changes_nothing(const Parameter& parameter, const Given& given, const Params& params) {
  if (!parameter.stage && parameter.is_idle(params)) return true;
  ParsedParams alone;
  read_parameter(parameter, given, alone);
  return !parameter.is_set(alone.params) || parameter.visit(AlmostEqual{}, alone.params, params);
}

}  // namespace

Unread classify(const Member& member, const Params& params) {
  const std::string& key = member.key;
  const Given given{key, *member.value};
  const auto unless = [](bool harmless) {
    return harmless ? Unread::harmless : Unread::unsupported;
  };
  try {
    const auto* const other = std::ranges::find(other_settings, key, &OtherSetting::key);
    if (other != other_settings.end()) return unless(is_off(*other, given, params));
    if (const Parameter* parameter = parameter_named(member.setting)) {
      return unless(changes_nothing(*parameter, given, params));
    }
  } catch (const Refusal&) {
    return Unread::unsupported;  // Such as a grammar, which is neither empty nor a number.
  }
  const bool is_listed = key.find(' ') == std::string::npos &&
                         harmless_keys.find(' ' + key + ' ') != std::string_view::npos;
  return is_listed ? Unread::harmless : Unread::unknown;
}

}  // namespace tombola::json
