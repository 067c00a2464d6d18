// vLLM 0.35 and Aphrodite 0.24, which is built on it: their OpenAI requests and SamplingParams.

#include <algorithm>
#include <array>
#include <cmath>

#include "protocol/dialects/common.hpp"
#include "protocol/effects.hpp"
#include "protocol/reading.hpp"
#include "protocol/request_checks.hpp"
#include "tombola/limits.hpp"

namespace tombola::json {
namespace {

/// A word is also banned after a space, if that changes its first token and not its length.
void read_bad_words(const Given& given, Reading& reading) {
  if (list(given.value, given.key).size() > limits::max_phrases) {
    throw Refusal(past_limit(given.key, "max_phrases", limits::max_phrases).message);
  }
  for (const Value& item : list(given.value, given.key)) {
    std::string word = string(item, given.key);
    word.erase(0, word.find_first_not_of(" \t\n\v\f\r"));
    const std::vector<Token> plain = reading.tokenize(given.key, word, true);
    if (plain.empty()) refuse(given.key, "has a word without tokens");
    const std::vector<Token> spaced = reading.tokenize(given.key, ' ' + word, true);
    auto& words = reading.params().bad_words_ids;
    words.push_back(plain);
    if (spaced.size() == plain.size() && spaced.front() != plain.front()) words.push_back(spaced);
  }
}

/// Its beam search ranks by raw logprobs, and takes few of the request's settings.
void drop_what_beams_ignore(Reading& reading) {
  constexpr auto kept = std::to_array<std::string_view>(
      {"dialect", "draw", "seed", "profile", "n", "beam_width", "length_penalty", "max_tokens",
       "ignore_eos", "allowed_token_ids", "include_stop_str_in_output"});
  for (const Parameter& parameter : parameters()) {
    if (std::ranges::count(kept, parameter.name) != 0) continue;
    if (reading.is_requested(parameter.name) && parameter.is_set(reading.params()) &&
        !parameter.is_idle(reading.params()) && parameter.name != "temperature") {
      reading.report_unsupported(reading.source_of(parameter.name));
    }
    reading.reset(parameter);
  }
}

void adjust_vllm(Reading& reading) {
  constexpr double least_temperature = 0.01;
  constexpr float largest_bias = 100;
  Params& params = reading.params();
  if (params.temperature > 0) params.temperature = std::max(params.temperature, least_temperature);
  for (TokenBias& entry : params.logit_bias) {
    if (std::isfinite(entry.bias)) entry.bias = std::clamp(entry.bias, -largest_bias, largest_bias);
  }
  default_length(reading, openai_completion_tokens);
  if (params.beam_width > 1) drop_what_beams_ignore(reading);
}

/// A breaker stands for one token: the last of the breaker after a letter.
void tokenize_breakers(Reading& reading) {
  Params& params = reading.params();
  if (!uses_dry(params)) return;
  if (!params.dry_sequence_breaker_ids) params.dry_sequence_breaker_ids.emplace();
  std::vector<Token>& ids = *params.dry_sequence_breaker_ids;
  const auto& breakers = params.dry_sequence_breakers;
  if (breakers && breakers->size() > limits::max_strings)
    return;  // The check of ranges refuses it.
  if (breakers && ids.empty()) {
    for (const std::string& breaker : *breakers) {
      const std::vector<Token> spelt =
          reading.tokenize("dry_sequence_breakers", 'a' + breaker, true);
      if (!spelt.empty()) ids.push_back(spelt.back());
    }
  }
  params.dry_sequence_breakers.reset();
}

/// An empty list leaves Aphrodite's order, and not that of our profile.
void read_priority(const Given& given, Reading& reading) {
  const Value defaults = parse_body(aphrodite_table.defaults);
  const bool is_empty = given.value.is_array() && given.value.empty();
  reading.read_as("samplers", is_empty ? Given{"samplers", defaults["samplers"]} : given);
}

void adjust_aphrodite(Reading& reading) {
  adjust_vllm(reading);
  Params& params = reading.params();
  if (params.mirostat != 0) {
    params.samplers.emplace();  // It replaces every other sampler, temperature and penalties too.
    params.no_repeat_ngram_size = 0;
  }
  tokenize_breakers(reading);
}

constexpr auto vllm_keys = std::to_array<DialectKey>({
    {"max_completion_tokens"},
    {"max_output_tokens"},
    {"top_logprobs"},
    {"use_beam_search"},
    {.key = "bad_words", .read = read_bad_words},
});

constexpr auto aphrodite_keys = std::to_array<DialectKey>({
    {"max_completion_tokens"},
    {"max_output_tokens"},
    {"top_logprobs"},
    {"use_beam_search"},
    {.key = "bad_words", .read = read_bad_words},
    {"nsigma"},
    {"dry_range"},
    {"dynatemp_min"},
    {"dynatemp_max"},
    {"mirostat_mode"},
    {"temperature_last"},
    // These two are from earlier releases, and SillyTavern still sends them.
    {.key = "sampler_priority", .read = read_priority},
    {"custom_token_bans"},
});

constexpr auto aphrodite_lacks = std::to_array<std::string_view>(
    {"samplers", "top_n_sigma", "dynatemp_range", "min_keep", "mirostat", "adaptive_target",
     "adaptive_decay", "repeat_last_n", "dry_penalty_last_n", "early_stopping"});

constexpr auto aphrodite_clamps = std::to_array<Clamp>({
    {.parameter = "epsilon_cutoff", .high = 1},
    {.parameter = "eta_cutoff", .high = 1},
    {.parameter = "xtc_threshold", .high = 1},
    {"dry_allowed_length", 1},
});

}  // namespace

constinit const DialectTable vllm_table{
    .keys = vllm_keys, .lacks = local_samplers, .extras = "vllm_xargs", .adjust = adjust_vllm};

constinit const DialectTable aphrodite_table{
    .defaults = R"({"samplers": ["penalties", "dry", "temperature", "top_h", "top_n_sigma", "top_k",
                                 "top_p", "top_a", "min_p", "eta_cutoff", "epsilon_cutoff",
                                 "typical_p", "xtc"],
                    "mirostat_tau": 0, "mirostat_eta": 0})",
    .keys = aphrodite_keys,
    .lacks = aphrodite_lacks,
    .clamps = aphrodite_clamps,
    .extras = "aphrodite_xargs",
    .adjust = adjust_aphrodite};

}  // namespace tombola::json
