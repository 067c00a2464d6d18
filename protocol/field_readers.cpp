#include "protocol/field_readers.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <set>

#include "protocol/enum_names.hpp"
#include "protocol/stage_names.hpp"
#include "tombola/limits.hpp"

namespace tombola::json {
namespace {

void read(Given given, double& field) { field = number(given.value, given.key); }
void read(Given given, std::int32_t& field) { field = saturated_integer(given.value, given.key); }
void read(Given given, bool& field) { field = boolean(given.value, given.key); }
void read(Given given, std::vector<Token>& field) { field = tokens(given.value, given.key); }
void read(Given given, std::string& field) { field = string(given.value, given.key); }
void read(Given given, std::optional<std::uint64_t>& field) {
  field = seed(given.value, given.key);
}

template <NamedEnum Enum>
void read(Given given, Enum& field) {
  if (given.value.is_string()) {
    if (const auto named = enumerator_named<Enum>(string(given.value, given.key))) {
      field = *named;
      return;
    }
  }
  const auto names = names_of(field);
  std::string choices(names.front());
  for (std::size_t i = 1; i < names.size(); ++i) {
    choices.append(i + 1 < names.size() ? ", " : " or ").append(names[i]);
  }
  refuse_value(given.key, choices, given.value);
}

void read(Given given, std::vector<TokenBias>& field) {
  const auto add = [&](const Value& id, const Value& amount) {
    field.push_back({token(id, given.key), bias(amount, given.key)});
  };
  if (given.value.is_object()) {
    for (const auto& [id, amount] : given.value.get_ref<const Value::object_t&>()) add(id, amount);
    return;
  }
  for (const Value& pair : list(given.value, given.key)) {
    if (!pair.is_array() || pair.size() != 2) refuse(given.key, "must hold [id, bias] pairs");
    add(pair[0], pair[1]);
  }
}

template <class T>
void read(Given given, std::vector<T>& field) {
  field.clear();
  for (const Value& item : list(given.value, given.key)) {
    read({given.key, item}, field.emplace_back());
  }
}

template <class T>
void read(Given given, std::optional<T>& field) {
  read(given, field.emplace());
}

/// Leaves out empty parts.
std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(','));
    if (!part.empty()) parts.emplace_back(part);
    if (parts.size() > limits::max_vocabulary) break;  // The check of its length refuses it.
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

}  // namespace

float bias(const Value& value, std::string_view field) {
  constexpr float ban = -std::numeric_limits<float>::infinity();
  const double amount = value == false || value == "false" ? ban : number(value, field);
  if (amount != ban && !(std::abs(amount) <= FLT_MAX)) {
    refuse_value(field, "finite 32-bit floats, or false or -inf to ban", value);
  }
  return static_cast<float>(amount);
}

std::vector<Token> token_list(const Value& value, std::string_view field) {
  if (!value.is_string()) return tokens(value, field);
  std::vector<Token> ids;
  for (const std::string& id : split_at_commas(string(value, field))) {
    if (id.find_first_not_of(' ') != std::string::npos) ids.push_back(token(id, field));
  }
  return ids;
}

void read_parameter(const Parameter& parameter, const Given& given, ParsedParams& parsed) {
  if (parameter.read != nullptr) return parameter.read(given, parsed);
  parameter.visit([&](auto& field) { read(given, field); }, parsed.params);
}

void read_samplers(const Given& given, ParsedParams& parsed) {
  const bool is_aphrodite = given.key == "sampler_priority";
  if (is_aphrodite && list(given.value, given.key).empty()) return;
  std::vector<Stage>& order = parsed.params.samplers.emplace();
  std::set<std::string> skipped;
  const auto add = [&](std::string_view name, const Value& as_written) {
    const auto stages = stages_named(name);
    if (!stages) refuse_value(given.key, "names of samplers", as_written);
    order.insert(order.end(), stages->begin(), stages->end());
    if (stages->empty() && skipped.insert(plain_spelling(name)).second) {
      parsed.warnings.push_back(std::string(given.key) + " lists " + std::string(name) +
                                ", which has no place in the order of stages");
      // The others have keys of their own that say whether they are on.
      if (plain_spelling(name) == "infill") parsed.unsupported.emplace_back(given.key);
    }
  };
  if (given.value.is_string()) {
    const std::string& letters = string(given.value, given.key);
    if (stages_named(letters)) refuse_value(given.key, "a list", given.value);
    for (const char letter : letters) add(sampler_with_letter(letter), given.value);
    return;
  }
  for (const Value& item : list(given.value, given.key)) {
    add(is_aphrodite && item.is_number() ? sampler_with_number(saturated_integer(item, given.key))
                                         : std::string_view(string(item, given.key)),
        item);
  }
}

/// llama-server says off with -1 and Aphrodite with 0, and the two agree.
void read_top_n_sigma(const Given& given, ParsedParams& parsed) {
  const double sigmas = number(given.value, given.key);
  parsed.params.top_n_sigma = std::isfinite(sigmas) ? std::max(sigmas, 0.0) : sigmas;
}

/// In Aphrodite's `dry_range`, 0 is all of history. In `dry_penalty_last_n` it means off.
void read_dry_window(const Given& given, ParsedParams& parsed) {
  const std::int32_t window = saturated_integer(given.value, given.key);
  parsed.params.dry_penalty_last_n = window == 0 && given.key == "dry_range" ? -1 : window;
}

/// SillyTavern sends what its user typed: a JSON list, or else breakers with commas between.
void read_breakers(const Given& given, ParsedParams& parsed) {
  std::vector<std::string>& breakers = parsed.params.dry_sequence_breakers.emplace();
  if (!given.value.is_string()) {
    read(given, breakers);
  } else if (const std::string& text = string(given.value, given.key); text.starts_with('[')) {
    Value holder;
    try {
      holder = parse_body(R"({"list": )" + text + "}");
    } catch (const Refusal&) {
      refuse_value(given.key, "a list, or a string that holds one as JSON", given.value);
    }
    read({given.key, holder["list"]}, breakers);
  } else {
    breakers = split_at_commas(text);
  }
  std::erase(breakers, "");
}

void read_early_stopping(const Given& given, ParsedParams& parsed) {
  if (given.value != "never") return read(given, parsed.params.early_stopping);
  parsed.params.exhaustive_search = true;
}

/// llama-server and Ollama say "no limit" with -1, and "until the context is full" with -2.
void read_max_tokens(const Given& given, ParsedParams& parsed) {
  const std::int32_t count = saturated_integer(given.value, given.key);
  const bool is_off = count == -1 || (count == -2 && given.key.ends_with("_predict"));
  parsed.params.max_tokens = is_off ? std::nullopt : std::optional(count);
}

/// Clients say "no budget" with -1.
void read_thinking_budget(const Given& given, ParsedParams& parsed) {
  const std::int32_t count = saturated_integer(given.value, given.key);
  parsed.params.thinking_token_budget = count == -1 ? std::nullopt : std::optional(count);
}

/// One stop or a list of them. A number is a token, and an empty string is a form's empty line.
void read_stop(const Given& given, ParsedParams& parsed) {
  const auto add = [&](const Value& stop) {
    if (stop.is_number()) {
      parsed.params.stop_token_ids.push_back(token(stop, given.key));
    } else if (!string(stop, given.key).empty()) {
      parsed.params.stop.push_back(string(stop, given.key));
    }
  };
  if (!given.value.is_array()) return add(given.value);
  std::ranges::for_each(list(given.value, given.key), add);
}

void read_logprobs_mode(const Given& given, ParsedParams& parsed) {
  LogprobsMode& mode = parsed.params.logprobs_mode;
  if (given.key == "post_sampling_probs") {
    mode = boolean(given.value, given.key) ? LogprobsMode::processed : LogprobsMode::raw;
  } else if (given.value == "processed_logprobs" || given.value == "raw_logprobs") {
    mode = given.value == "raw_logprobs" ? LogprobsMode::raw : LogprobsMode::processed;
  } else {
    read(given, mode);
  }
}

}  // namespace tombola::json
