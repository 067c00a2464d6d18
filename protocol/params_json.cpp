#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "protocol/effects.hpp"
#include "protocol/json.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/stage_names.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace json {
namespace {

/// One member of a body.
struct Given {
  std::string_view key;
  const Value& value;
};

// A field's type says how it is read, unless its row of the table names a reader of its own.

void read(Given given, double& field) { field = number(given.value, given.key); }
void read(Given given, std::int32_t& field) { field = saturated_integer(given.value, given.key); }
void read(Given given, bool& field) { field = boolean(given.value, given.key); }
void read(Given given, std::vector<Token>& field) { field = tokens(given.value, given.key); }
void read(Given given, std::string& field) { field = string(given.value, given.key); }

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

template <auto member>
void plain(Given given, ParsedParams& parsed) {
  read(given, parsed.params.*member);
}

void read_seed(Given given, ParsedParams& parsed) {
  parsed.params.seed = seed(given.value, given.key);
}

void read_profile(Given given, ParsedParams& parsed) {
  if (given.value == "vllm") {
    parsed.params.profile = Profile::vllm;
  } else if (given.value == "llama.cpp") {
    parsed.params.profile = Profile::llama_cpp;
  } else if (given.value == "hf") {
    parsed.params.profile = Profile::hf;
  } else {
    refuse_value(given.key, "vllm, llama.cpp or hf", given.value);
  }
}

void read_samplers(Given given, ParsedParams& parsed) {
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
void read_top_n_sigma(Given given, ParsedParams& parsed) {
  const double sigmas = number(given.value, given.key);
  parsed.params.top_n_sigma = std::isfinite(sigmas) ? std::max(sigmas, 0.0) : sigmas;
}

void read_logit_bias(Given given, ParsedParams& parsed) {
  constexpr float ban = -std::numeric_limits<float>::infinity();
  const auto add = [&](const Value& id, const Value& amount) {
    const double bias = amount == false || amount == "false" ? ban : number(amount, given.key);
    if (bias != ban && !(std::abs(bias) <= FLT_MAX)) {
      refuse_value(given.key, "finite 32-bit floats, or false or -inf to ban", amount);
    }
    parsed.params.logit_bias.push_back({token(id, given.key), static_cast<float>(bias)});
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

/// Here 0 is all of history, where `dry_penalty_last_n` would mean off.
void read_dry_range(Given given, ParsedParams& parsed) {
  const std::int32_t range = saturated_integer(given.value, given.key);
  parsed.params.dry_penalty_last_n = range == 0 ? -1 : range;
}

/// llama-server says "no limit" with -1, and "until the context is full" with -2.
void read_max_tokens(Given given, ParsedParams& parsed) {
  const std::int32_t count = saturated_integer(given.value, given.key);
  const bool is_off = count == -1 || (count == -2 && given.key == "n_predict");
  parsed.params.max_tokens = is_off ? std::nullopt : std::optional(count);
}

void read_stop(Given given, ParsedParams& parsed) {
  if (!given.value.is_string()) return read(given, parsed.params.stop);
  const std::string& stop = string(given.value, given.key);
  if (!stop.empty()) parsed.params.stop = {stop};
}

void read_logprobs_mode(Given given, ParsedParams& parsed) {
  const bool processed = given.value == "processed" || given.value == "processed_logprobs";
  if (!processed && given.value != "raw" && given.value != "raw_logprobs") {
    refuse_value(given.key, "raw or processed", given.value);
  }
  parsed.params.logprobs_mode = processed ? LogprobsMode::processed : LogprobsMode::raw;
}

void read_post_sampling_probs(Given given, ParsedParams& parsed) {
  parsed.params.logprobs_mode =
      boolean(given.value, given.key) ? LogprobsMode::processed : LogprobsMode::raw;
}

struct Field {
  std::array<std::string_view, 5> keys;  ///< Our name, then its aliases.
  void (*read)(Given, ParsedParams&);
  std::string_view target = keys[0];  ///< The member of `Params` that it sets.
};

constexpr auto fields = std::to_array<Field>({
    {{"seed"}, read_seed},
    {{"profile"}, read_profile},
    {{"samplers", "sampler_priority"}, read_samplers},
    {{"temperature", "temp"}, plain<&Params::temperature>},
    {{"dynatemp_range"}, plain<&Params::dynatemp_range>},
    {{"dynatemp_exponent"}, plain<&Params::dynatemp_exponent>},
    {{"top_k"}, plain<&Params::top_k>},
    {{"top_p"}, plain<&Params::top_p>},
    {{"min_p"}, plain<&Params::min_p>},
    {{"top_n_sigma", "nsigma", "top_nsigma"}, read_top_n_sigma},
    {{"typical_p", "typ_p", "typical"}, plain<&Params::typical_p>},
    {{"top_a"}, plain<&Params::top_a>},
    {{"epsilon_cutoff"}, plain<&Params::epsilon_cutoff>},
    {{"eta_cutoff"}, plain<&Params::eta_cutoff>},
    {{"xtc_probability"}, plain<&Params::xtc_probability>},
    {{"xtc_threshold"}, plain<&Params::xtc_threshold>},
    {{"min_keep"}, plain<&Params::min_keep>},
    {{"mirostat", "mirostat_mode"}, plain<&Params::mirostat>},
    {{"mirostat_tau"}, plain<&Params::mirostat_tau>},
    {{"mirostat_eta"}, plain<&Params::mirostat_eta>},
    {{"adaptive_target"}, plain<&Params::adaptive_target>},
    {{"adaptive_decay"}, plain<&Params::adaptive_decay>},
    {{"logit_bias"}, read_logit_bias},
    {{"repetition_penalty", "repeat_penalty"}, plain<&Params::repetition_penalty>},
    {{"frequency_penalty"}, plain<&Params::frequency_penalty>},
    {{"presence_penalty"}, plain<&Params::presence_penalty>},
    {{"repeat_last_n", "penalty_last_n"}, plain<&Params::repeat_last_n>},
    {{"dry_multiplier"}, plain<&Params::dry_multiplier>},
    {{"dry_base"}, plain<&Params::dry_base>},
    {{"dry_allowed_length"}, plain<&Params::dry_allowed_length>},
    {{"dry_penalty_last_n"}, plain<&Params::dry_penalty_last_n>},
    {{"dry_range"}, read_dry_range, "dry_penalty_last_n"},
    {{"dry_sequence_breaker_ids"}, plain<&Params::dry_sequence_breaker_ids>},
    {{"dry_sequence_breakers"}, plain<&Params::dry_sequence_breakers>},
    {{"allowed_token_ids"}, plain<&Params::allowed_token_ids>},
    {{"bad_words_ids"}, plain<&Params::bad_words_ids>},
    {{"no_repeat_ngram_size"}, plain<&Params::no_repeat_ngram_size>},
    {{"max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict"},
     read_max_tokens},
    {{"min_tokens", "min_new_tokens"}, plain<&Params::min_tokens>},
    {{"ignore_eos"}, plain<&Params::ignore_eos>},
    {{"stop_token_ids"}, plain<&Params::stop_token_ids>},
    {{"stop_sequences"}, plain<&Params::stop_sequences>},
    {{"stop"}, read_stop},
    {{"logprobs_mode"}, read_logprobs_mode},
    {{"post_sampling_probs"}, read_post_sampling_probs, "logprobs_mode"},
    {{"n", "n_cmpl", "num_return_sequences"}, plain<&Params::n>},
    {{"beam_width", "num_beams"}, plain<&Params::beam_width>},
    {{"length_penalty"}, plain<&Params::length_penalty>},
    {{"early_stopping"}, plain<&Params::early_stopping>},
});

class BodyReader {
 public:
  explicit BodyReader(const Value& body) : body_(body) {}

  ParsedParams read_all() && {
    for (const Field& field : fields) read_field(field);
    read_logprobs();
    read_dynatemp_bounds();
    read_beam_switch();
    read_token_bans();
    read_temperature_last();
    check_ranges();
    warn_of_unused_keys();
    return std::move(parsed_);
  }

 private:
  /// Null if the key is absent or null.
  const Value* find(std::string_view key) {
    const auto found = body_.find(std::string(key));
    if (found == body_.end()) return nullptr;
    known_.insert(key);
    return found->is_null() ? nullptr : &*found;
  }

  template <class T>
  T value_or(std::string_view key, T value) {
    if (const Value* found = find(key)) read({key, *found}, value);
    return value;
  }

  /// Runs `change`, which sets `target` for `key`. If another key has set it, they must agree.
  template <class Change>
  void set(std::string_view target, std::string_view key, Change change) {
    const auto [source, is_first] = source_of_.emplace(target, key);
    if (is_first) return change();
    const Params before = params_;
    change();
    if (params_ != before) refuse(key, "disagrees with " + std::string(source->second));
  }

  void read_field(const Field& field) {
    for (const std::string_view key : field.keys) {
      const Value* value = key.empty() ? nullptr : find(key);
      if (value != nullptr) set(field.target, key, [&] { field.read({key, *value}, parsed_); });
    }
  }

  /// `logprobs` is a count or a switch. Clients send the other two as 0 when they want none.
  void read_logprobs() {
    const auto set_count = [&](std::string_view key, std::optional<std::int32_t> count) {
      set("logprobs", key, [&] { params_.logprobs = count; });
    };
    for (const std::string_view key : {"top_logprobs", "n_probs"}) {
      if (const std::int32_t count = value_or(key, 0); count != 0) set_count(key, count);
    }
    const Value* value = find("logprobs");
    if (value == nullptr) return;
    if (!value->is_boolean() && *value != "true" && *value != "false") {
      set_count("logprobs", saturated_integer(*value, "logprobs"));
    } else if (boolean(*value, "logprobs")) {
      set_count("logprobs", params_.logprobs.value_or(0));
    } else {
      set_count("logprobs", std::nullopt);
    }
  }

  /// Aphrodite gives dynamic temperature by its ends, which are both 0 when it is off.
  void read_dynatemp_bounds() {
    const double low = value_or("dynatemp_min", 0.0);
    const double high = value_or("dynatemp_max", 0.0);
    if (low == 0 && high == 0) return;
    if (!(low >= 0 && low <= high && high <= FLT_MAX)) {
      refuse("dynatemp_min and dynatemp_max", "must be finite, at least 0 and in that order");
    }
    const double middle = (low + high) / 2;
    if (source_of_.contains("temperature") && params_.temperature != middle) {
      parsed_.warnings.emplace_back(
          "temperature has no effect: dynatemp_min and dynatemp_max replace it");
    }
    params_.temperature = middle;
    set("dynatemp_range", "dynatemp_max", [&] { params_.dynatemp_range = (high - low) / 2; });
  }

  /// vLLM switches beams on, and takes their width from `best_of` or else `n`.
  void read_beam_switch() {
    constexpr std::string_view key = "use_beam_search";
    if (find(key) == nullptr) return;
    if (!value_or(key, false)) return set("beam_width", key, [&] { params_.beam_width = 1; });
    if (source_of_.emplace("beam_width", key).second) {
      params_.beam_width = value_or("best_of", params_.n);
    }
    if (params_.beam_width == 1) params_.top_k = 1;  // A single beam takes the best token.
  }

  void read_token_bans() {
    constexpr std::string_view key = "custom_token_bans";
    for (const Token id : value_or(key, std::vector<Token>())) {
      params_.logit_bias.push_back({id, -std::numeric_limits<float>::infinity()});
    }
  }

  void read_temperature_last() {
    if (!value_or("temperature_last", false)) return;
    std::vector<Stage> order;
    if (!params_.samplers) order = {Stage::penalties, Stage::dry};
    for (const Stage stage : stage_order(params_)) order.push_back(stage);
    std::stable_partition(order.begin(), order.end(),
                          [](Stage stage) { return stage != Stage::temperature; });
    params_.samplers = std::move(order);
  }

  void warn_of_unused_keys() {
    std::int32_t unused = 0;
    for (const auto& [key, value] : body_.get_ref<const Value::object_t&>()) {
      if (known_.contains(key) || ++unused > limits::max_unused_keys_named) continue;
      parsed_.warnings.push_back(json::quoted(key) + " is not used");
    }
    if (unused <= limits::max_unused_keys_named) return;
    parsed_.warnings.push_back("unused keys past limits::max_unused_keys_named: " +
                               std::to_string(unused - limits::max_unused_keys_named));
  }

  /// A refusal names the key that the client wrote as well as ours.
  void check_ranges() const {
    const Status status = validate_ranges(params_);
    if (status.ok()) return;
    const std::string_view message = status.message;
    const auto source = source_of_.find(message.substr(0, message.find(' ')));
    if (source == source_of_.end() || source->first == source->second)
      throw Refusal(status.message);
    throw Refusal(std::string(source->second) + ": " + status.message);
  }

  const Value& body_;
  ParsedParams parsed_;
  Params& params_ = parsed_.params;
  std::set<std::string_view> known_;
  std::map<std::string_view, std::string_view> source_of_;  ///< The key that set each member.
};

}  // namespace

ParsedParams params(const Value& body) { return BodyReader(body).read_all(); }

}  // namespace json

Result<ParsedParams> parse_params(std::string_view json) {
  if (json.size() > limits::max_json_bytes) {
    return past_limit("the body", "max_json_bytes", limits::max_json_bytes);
  }
  try {
    return json::params(json::parse_object(json, {"max_json_values", limits::max_json_values}));
  } catch (const json::Refusal& refusal) {
    return refusal.status();
  } catch (const std::bad_alloc&) {
    return Status{Code::internal_error, "out of memory"};
  }
}

}  // namespace tombola
