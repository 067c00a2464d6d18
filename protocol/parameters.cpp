#include "protocol/parameters.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <exception>
#include <functional>

#include "protocol/effects.hpp"
#include "protocol/field_readers.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

constexpr Range from_0{.low = 0};
constexpr Range from_1{.low = 1};
constexpr Range from_minus_1{.low = -1};
constexpr Range probability{.low = 0, .high = 1, .wide = true};
constexpr Range wide_from_0{.low = 0, .wide = true};

template <auto member>
constexpr bool is_0(const Params& params) {
  return params.*member == 0;
}

constexpr Feature dynatemp{is_0<&Params::dynatemp_range>, "dynatemp_range is 0",
                           Stage::temperature};
constexpr Feature xtc{is_0<&Params::xtc_probability>, "xtc_probability is 0", Stage::xtc};
constexpr Feature mirostat{is_0<&Params::mirostat>, "mirostat is 0"};
constexpr Feature adaptive_p{[](const Params& params) { return params.adaptive_target < 0; },
                             "adaptive_target is off"};
constexpr Feature penalty_history{[](const Params& params) { return penalty_window(params) == 0; },
                                  "repeat_last_n is 0"};
constexpr Feature dry{is_0<&Params::dry_multiplier>, "dry_multiplier is 0", Stage::dry};
// The two windows are sent with every request, so they get no warning.
constexpr Feature dry_window{.is_off = dry.is_off, .stage = Stage::dry};
constexpr Feature penalties_window{
    .is_off = [](const Params& params) { return !sets_penalties(params); },
    .stage = Stage::penalties};
constexpr Feature dry_history{is_0<&Params::dry_penalty_last_n>, "dry_penalty_last_n is 0"};
constexpr Feature logprobs{
    [](const Params& params) { return !params.logprobs && params.logprob_token_ids.empty(); },
    "logprobs is not set"};
constexpr Feature beams{[](const Params& params) { return params.beam_width == 1; },
                        "beam_width is 1"};
constexpr Feature repetition{is_0<&Params::repetition_max_pattern_size>,
                             "repetition_detection.max_pattern_size is 0"};
constexpr Feature draws{[](const Params& params) { return params.beam_width > 1; },
                        "a beam search draws nothing"};
constexpr Feature our_endings{[](const Params& params) { return params.host_decides_end; },
                              "host_decides_end is set"};
constexpr Feature min_tokens{is_0<&Params::min_tokens>, "min_tokens is 0"};

// A released row keeps its name, its type and its default for ever, since a snapshot leaves out
// what is at its default. The default of a new row must do what earlier releases did.
// clang-format off
constexpr auto table = std::to_array<Parameter>({
    {.name = "seed", .field = &Params::seed},
    {.name = "profile", .field = &Params::profile},
    {.name = "samplers", .field = &Params::samplers, .aliases = {"sampler_priority"},
     .read = json::read_samplers},

    {.name = "temperature", .field = &Params::temperature, .aliases = {"temp"},
     .range = wide_from_0, .stage = Stage::temperature},
    {.name = "dynatemp_range", .field = &Params::dynatemp_range, .range = from_0,
     .stage = Stage::temperature},
    {.name = "dynatemp_exponent", .field = &Params::dynatemp_exponent, .range = from_0,
     .tunes = dynatemp},
    {.name = "top_k", .field = &Params::top_k, .range = from_minus_1, .stage = Stage::top_k},
    {.name = "top_p", .field = &Params::top_p, .range = probability, .stage = Stage::top_p},
    {.name = "min_p", .field = &Params::min_p, .range = probability, .stage = Stage::min_p},
    {.name = "top_n_sigma", .field = &Params::top_n_sigma, .aliases = {"nsigma", "top_nsigma"},
     .stage = Stage::top_n_sigma, .read = json::read_top_n_sigma},
    {.name = "typical_p", .field = &Params::typical_p, .aliases = {"typ_p", "typical"},
     .range = probability, .stage = Stage::typical_p},
    {.name = "top_a", .field = &Params::top_a, .range = wide_from_0, .stage = Stage::top_a},
    {.name = "epsilon_cutoff", .field = &Params::epsilon_cutoff, .range = probability,
     .stage = Stage::epsilon_cutoff},
    {.name = "eta_cutoff", .field = &Params::eta_cutoff, .range = probability,
     .stage = Stage::eta_cutoff},
    {.name = "xtc_probability", .field = &Params::xtc_probability, .range = probability,
     .stage = Stage::xtc},
    {.name = "xtc_threshold", .field = &Params::xtc_threshold, .range = probability, .tunes = xtc},
    {.name = "min_keep", .field = &Params::min_keep, .range = from_0},

    {.name = "mirostat", .field = &Params::mirostat, .aliases = {"mirostat_mode"}, .range = {0, 2}},
    {.name = "mirostat_tau", .field = &Params::mirostat_tau, .range = from_0, .tunes = mirostat},
    {.name = "mirostat_eta", .field = &Params::mirostat_eta, .range = from_0, .tunes = mirostat},
    {.name = "adaptive_target", .field = &Params::adaptive_target, .range = {.high = 1}},
    {.name = "adaptive_decay", .field = &Params::adaptive_decay, .range = {0, 0.99},
     .tunes = adaptive_p},

    {.name = "logit_bias", .field = &Params::logit_bias},
    {.name = "repetition_penalty", .field = &Params::repetition_penalty,
     .aliases = {"repeat_penalty"}, .range = {.low = 0, .excludes_low = true},
     .stage = Stage::penalties, .tunes = penalty_history},
    {.name = "frequency_penalty", .field = &Params::frequency_penalty, .stage = Stage::penalties,
     .tunes = penalty_history},
    {.name = "presence_penalty", .field = &Params::presence_penalty, .stage = Stage::penalties,
     .tunes = penalty_history},
    {.name = "repeat_last_n", .field = &Params::repeat_last_n, .aliases = {"penalty_last_n"},
     .range = from_minus_1, .tunes = penalties_window},

    {.name = "dry_multiplier", .field = &Params::dry_multiplier, .range = from_0,
     .stage = Stage::dry, .tunes = dry_history},
    {.name = "dry_base", .field = &Params::dry_base, .range = from_1, .tunes = dry},
    {.name = "dry_allowed_length", .field = &Params::dry_allowed_length, .range = from_1,
     .tunes = dry},
    {.name = "dry_penalty_last_n", .field = &Params::dry_penalty_last_n, .aliases = {"dry_range"},
     .range = from_minus_1, .tunes = dry_window, .read = json::read_dry_window},
    {.name = "dry_sequence_breaker_ids", .field = &Params::dry_sequence_breaker_ids, .tunes = dry},
    {.name = "dry_sequence_breakers", .field = &Params::dry_sequence_breakers, .tunes = dry,
     .read = json::read_breakers},

    {.name = "allowed_token_ids", .field = &Params::allowed_token_ids},
    {.name = "bad_words_ids", .field = &Params::bad_words_ids},
    {.name = "no_repeat_ngram_size", .field = &Params::no_repeat_ngram_size, .range = from_0},

    {.name = "max_tokens", .field = &Params::max_tokens,
     .aliases = {"max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict"},
     .range = from_0, .tunes = our_endings, .read = json::read_max_tokens},
    {.name = "min_tokens", .field = &Params::min_tokens, .aliases = {"min_new_tokens"},
     .range = from_0},
    {.name = "ignore_eos", .field = &Params::ignore_eos},
    {.name = "stop_token_ids", .field = &Params::stop_token_ids},
    {.name = "stop_sequences", .field = &Params::stop_sequences, .tunes = our_endings},
    {.name = "stop", .field = &Params::stop, .tunes = our_endings, .read = json::read_stop},

    {.name = "logprobs", .field = &Params::logprobs, .range = from_minus_1},
    {.name = "logprobs_mode", .field = &Params::logprobs_mode, .aliases = {"post_sampling_probs"},
     .tunes = logprobs, .read = json::read_logprobs_mode},

    {.name = "n", .field = &Params::n, .aliases = {"n_cmpl", "num_return_sequences"},
     .range = {.low = 1, .high = limits::max_samples, .limit = "max_samples"}},
    {.name = "beam_width", .field = &Params::beam_width, .aliases = {"num_beams"},
     .range = {.low = 1, .high = limits::max_beam_width, .limit = "max_beam_width"}},
    {.name = "length_penalty", .field = &Params::length_penalty, .tunes = beams},
    {.name = "early_stopping", .field = &Params::early_stopping, .tunes = beams,
     .read = json::read_early_stopping},
    {.name = "exhaustive_search", .field = &Params::exhaustive_search, .tunes = beams},

    {.name = "dialect", .field = &Params::dialect},

    {.name = "draw", .field = &Params::draw, .tunes = draws},
    {.name = "top_h", .field = &Params::top_h, .range = probability, .stage = Stage::top_h},
    {.name = "return_entropy", .field = &Params::return_entropy},
    {.name = "return_sampling_mask", .field = &Params::return_sampling_mask},
    {.name = "logprob_token_ids", .field = &Params::logprob_token_ids},

    {.name = "thinking_token_budget", .field = &Params::thinking_token_budget, .range = from_0,
     .read = json::read_thinking_budget},
    {.name = "reasoning_start_ids", .field = &Params::reasoning_start_ids},
    {.name = "reasoning_end_ids", .field = &Params::reasoning_end_ids},
    {.name = "repetition_detection.min_pattern_size", .field = &Params::repetition_min_pattern_size,
     .range = from_0},
    {.name = "repetition_detection.max_pattern_size", .field = &Params::repetition_max_pattern_size,
     .range = {.low = 0, .high = limits::max_pattern_size, .limit = "max_pattern_size"}},
    {.name = "repetition_detection.min_count", .field = &Params::repetition_min_count,
     .range = from_0, .tunes = repetition},
    {.name = "repetition_detection.action", .field = &Params::repetition_action,
     .tunes = repetition},

    {.name = "include_stop_str_in_output", .field = &Params::include_stop_str_in_output},
    {.name = "hold_back_token_ids", .field = &Params::hold_back_token_ids, .tunes = min_tokens},
    {.name = "host_decides_end", .field = &Params::host_decides_end},
});
// clang-format on

/// Converts to the type of any field, so that the compiler can count the fields.
template <std::size_t>
struct AnyValue {
  template <class T>
  operator T&() const&& {
    std::terminate();  // It is never called, but Clang wants a body.
  }
};

template <std::size_t... Index>
constexpr bool params_has_fields(std::index_sequence<Index...> /*count*/) {
  return requires { Params{AnyValue<Index>{}...}; };
}

static_assert(params_has_fields(std::make_index_sequence<table.size()>()) &&
                  !params_has_fields(std::make_index_sequence<table.size() + 1>()),
              "every field of Params needs one row in the table");

const Params& default_params() {
  static const Params defaults;
  return defaults;
}

}  // namespace

bool Parameter::is_default(const Params& params) const {
  return visit(std::equal_to<>(), params, default_params());
}

bool Parameter::is_set(const Params& params) const {
  const auto is_negative = []<class T>(const T& value) {
    if constexpr (std::is_signed_v<T>) return value < 0;
    return false;
  };
  // A negative value turns a stage off, while a negative penalty is a reward.
  if (stage && !is_edit(*stage) && visit(is_negative, params)) return false;
  return !visit(AlmostEqual{}, params, default_params());
}

bool Parameter::is_idle(const Params& params) const {
  const std::optional<Stage> own_stage = stage ? stage : tunes.stage;
  return (tunes.is_off != nullptr && tunes.is_off(params)) ||
         (own_stage && (!is_listed(params, *own_stage) || is_replaced(params, *own_stage)));
}

bool AlmostEqual::operator()(const double& one, const double& other) const {
  return std::abs(one - other) <= std::abs(other) * FLT_EPSILON / 2;
}

std::span<const Parameter> parameters() { return table; }

const Parameter* parameter_named(std::string_view name) {
  const auto* const found = std::ranges::find(table, name, &Parameter::name);
  return found == table.end() ? nullptr : found;
}

}  // namespace tombola
