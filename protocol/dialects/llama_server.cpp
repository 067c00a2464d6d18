// llama-server as of llama.cpp b9222: params_from_json_cmpl and common_sampler_init.

#include <algorithm>
#include <array>
#include <charconv>

#include "protocol/effects.hpp"
#include "protocol/field_readers.hpp"
#include "protocol/reading.hpp"
#include "protocol/stage_names.hpp"
#include "tombola/limits.hpp"

namespace tombola::json {
namespace {

/// The server knows each sampler by one name only, and skips all others.
std::vector<std::string_view> known_samplers(const Given& given) {
  constexpr auto known =
      std::to_array<std::string_view>({"dry", "top_k", "top_p", "top_n_sigma", "typ_p", "min_p",
                                       "temperature", "xtc", "infill", "penalties", "adaptive_p"});
  std::vector<std::string_view> names;
  const auto add = [&](std::string_view name) {
    if (std::ranges::count(known, name) != 0) names.push_back(name);
  };
  if (given.value.is_string()) {
    for (const char letter : string(given.value, given.key)) {
      add(letter == 'y' ? "typ_p" : sampler_with_letter(letter));
    }
  } else {
    for (const Value& item : list(given.value, given.key)) add(string(item, given.key));
  }
  return names;
}

void read_samplers(const Given& given, Reading& reading) {
  std::vector<Stage>& order = reading.params().samplers.emplace();
  for (const std::string_view name : known_samplers(given)) {
    if (name == "adaptive_p") continue;
    const std::vector<Stage> stages = stages_named(name).value();
    // We lack infill, and cannot run a stage twice.
    if (stages.empty() || std::ranges::count(order, stages.front()) != 0) {
      reading.report_unsupported(given.key);
    } else {
      order.push_back(stages.front());
    }
  }
}

/// A string is text whose every token gets the bias, except for an object's key that spells an id.
void read_logit_bias(const Given& given, Reading& reading) {
  std::vector<TokenBias>& biases = reading.params().logit_bias;
  const auto add = [&](const Value& target, bool is_text, const Value& amount) {
    const float value = bias(amount, given.key);
    if (!is_text) return biases.push_back({token(target, given.key), value});
    for (const Token id : reading.tokenize(given.key, string(target, given.key), false)) {
      biases.push_back({id, value});
    }
  };
  if (!given.value.is_object()) {
    for (const Value& pair : list(given.value, given.key)) {
      if (!pair.is_array() || pair.size() != 2) refuse(given.key, "must hold [id, bias] pairs");
      add(pair[0], pair[0].is_string(), pair[1]);
    }
    return;
  }
  for (const auto& [key, amount] : given.value.get_ref<const Value::object_t&>()) {
    Token id = 0;
    const char* const end = key.data() + key.size();
    add(key, key.empty() || std::from_chars(key.data(), end, id).ptr != end, amount);
  }
}

/// The vocabulary gives a special token no text, so a breaker that spells one needs its id.
void add_special_breakers(Reading& reading) {
  Params& params = reading.params();
  const auto& breakers = params.dry_sequence_breakers;
  if (!uses_dry(params) || !breakers || !reading.can_tokenize()) return;
  if (breakers->size() > limits::max_strings) return;  // The check of ranges refuses it.
  for (const std::string& breaker : *breakers) {
    const std::vector<Token> ids = reading.tokenize("dry_sequence_breakers", breaker, true);
    if (ids.size() != 1 || ids == reading.tokenize("dry_sequence_breakers", breaker, false))
      continue;
    if (!params.dry_sequence_breaker_ids) params.dry_sequence_breaker_ids.emplace();
    params.dry_sequence_breaker_ids->push_back(ids.front());
  }
}

void adjust_logprobs(Reading& reading) {
  constexpr std::int32_t chat_default = 20;
  std::optional<std::int32_t>& logprobs = reading.params().logprobs;
  const Member* given = reading.body().find("logprobs");
  if (given != nullptr && *given->value == true && logprobs == 0 &&
      reading.body().find("top_logprobs") == nullptr) {
    logprobs = chat_default;
  }
  if (logprobs.value_or(0) <= 0) logprobs.reset();
}

void adjust(Reading& reading) {
  Params& params = reading.params();
  // Its seeds have 32 bits, and all of them set asks for a fresh one.
  constexpr std::uint64_t all_ones = 0xFFFFFFFF;
  if (params.seed) *params.seed &= all_ones;
  if (params.seed == all_ones) params.seed.reset();
  if (params.max_tokens.value_or(0) < 0) params.max_tokens.reset();
  if (params.dry_base < 1) params.dry_base = Params().dry_base;
  adjust_logprobs(reading);

  const Member* samplers = reading.body().find("samplers");
  if (params.adaptive_target >= 0 &&
      (samplers == nullptr ||
       std::ranges::count(known_samplers({"samplers", *samplers->value}), "adaptive_p") == 0)) {
    params.adaptive_target = -1;
    reading.warn("adaptive_target has no effect: samplers leaves out adaptive_p");
  }
  if (params.mirostat != 0) {
    params.samplers = {Stage::temperature};
    params.dynatemp_range = 0;
  }
  add_special_breakers(reading);
}

constexpr auto keys = std::to_array<DialectKey>({
    {"n_predict"},
    {"max_completion_tokens"},
    {"n_cmpl"},
    {"repeat_penalty"},
    {"n_probs"},
    {"top_logprobs"},
    {"post_sampling_probs"},
    {.key = "samplers", .read = read_samplers},
    {.key = "logit_bias", .read = read_logit_bias},
});

constexpr auto lacks = std::to_array<std::string_view>(
    {"top_a", "epsilon_cutoff", "eta_cutoff", "repetition_penalty", "no_repeat_ngram_size",
     "min_tokens", "length_penalty", "early_stopping"});

constexpr auto clamps = std::to_array<Clamp>({
    {"temperature", 0},
    {"dynatemp_range", 0},
    {"top_k", 0},
    {"top_p", 0, 1},
    {"min_p", 0, 1},
    {"typical_p", 0, 1},
    {"xtc_probability", 0, 1},
    {"xtc_threshold", 0, 1},
    {"min_keep", 0},
    {.parameter = "adaptive_target", .high = 1},
    {"adaptive_decay", 0, 0.99},
});

}  // namespace

constinit const DialectTable llama_server_table{
    .defaults = R"({"profile": "llama.cpp", "temperature": 0.8, "top_k": 40, "top_p": 0.95,
                    "min_p": 0.05})",
    .keys = keys,
    .lacks = lacks,
    .clamps = clamps,
    .extras = "tombola",
    .adjust = adjust};

}  // namespace tombola::json
