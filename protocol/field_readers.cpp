#include "protocol/field_readers.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <set>

#include "protocol/enum_names.hpp"
#include "protocol/json.hpp"
#include "protocol/stage_names.hpp"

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
  constexpr float ban = -std::numeric_limits<float>::infinity();
  const auto add = [&](const Value& id, const Value& amount) {
    const double bias = amount == false || amount == "false" ? ban : number(amount, given.key);
    if (bias != ban && !(std::abs(bias) <= FLT_MAX)) {
      refuse_value(given.key, "finite 32-bit floats, or false or -inf to ban", amount);
    }
    field.push_back({token(id, given.key), static_cast<float>(bias)});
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

}  // namespace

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

/// llama-server says "no limit" with -1, and "until the context is full" with -2.
void read_max_tokens(const Given& given, ParsedParams& parsed) {
  const std::int32_t count = saturated_integer(given.value, given.key);
  const bool is_off = count == -1 || (count == -2 && given.key == "n_predict");
  parsed.params.max_tokens = is_off ? std::nullopt : std::optional(count);
}

void read_stop(const Given& given, ParsedParams& parsed) {
  if (!given.value.is_string()) return read(given, parsed.params.stop);
  const std::string& stop = string(given.value, given.key);
  if (!stop.empty()) parsed.params.stop = {stop};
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
