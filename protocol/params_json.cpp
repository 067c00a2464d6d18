#include <algorithm>
#include <cfloat>
#include <limits>
#include <map>
#include <set>

#include "protocol/effects.hpp"
#include "protocol/field_readers.hpp"
#include "protocol/json.hpp"
#include "protocol/request_checks.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace json {
namespace {

class BodyReader {
 public:
  explicit BodyReader(const Value& body) : body_(body) {}

  ParsedParams read_all() && {
    for (const Parameter& parameter : parameters()) {
      if (parameter.name != "logprobs") read_keys_of(parameter);
    }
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
  /// Null if the key is absent or null. "a.b" is the key b of the object a.
  const Value* find(std::string_view key) {
    const std::size_t dot = key.find('.');
    const Value* object = dot == std::string_view::npos ? &body_ : find(key.substr(0, dot));
    if (object == nullptr) return nullptr;
    if (!object->is_object()) refuse_value(key.substr(0, dot), "an object", *object);
    const auto found = object->find(std::string(key.substr(dot + 1)));
    if (found == object->end()) return nullptr;
    known_.insert(key);
    return found->is_null() ? nullptr : &*found;
  }

  template <class T>
  T value_or(std::string_view key, T (*read)(const Value&, std::string_view), T otherwise = {}) {
    const Value* found = find(key);
    return found == nullptr ? otherwise : read(*found, key);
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

  void read_keys_of(const Parameter& parameter) {
    const auto read_key = [&](std::string_view key) {
      const Value* value = key.empty() ? nullptr : find(key);
      if (value == nullptr) return;
      set(parameter.name, key, [&] { read_parameter(parameter, {key, *value}, parsed_); });
    };
    read_key(parameter.name);
    std::ranges::for_each(parameter.aliases, read_key);
  }

  /// `logprobs` is a count or a switch. Clients send the other two as 0 when they want none.
  void read_logprobs() {
    const auto set_count = [&](std::string_view key, std::optional<std::int32_t> count) {
      set("logprobs", key, [&] { params_.logprobs = count; });
    };
    for (const std::string_view key : {"top_logprobs", "n_probs"}) {
      if (const std::int32_t count = value_or(key, saturated_integer); count != 0)
        set_count(key, count);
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
    const double low = value_or("dynatemp_min", number);
    const double high = value_or("dynatemp_max", number);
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
    if (!value_or(key, boolean)) return set("beam_width", key, [&] { params_.beam_width = 1; });
    if (source_of_.emplace("beam_width", key).second) {
      params_.beam_width = value_or("best_of", saturated_integer, params_.n);
    }
    if (params_.beam_width == 1) params_.top_k = 1;  // A single beam takes the best token.
  }

  void read_token_bans() {
    constexpr std::string_view key = "custom_token_bans";
    for (const Token id : value_or(key, tokens)) {
      params_.logit_bias.push_back({id, -std::numeric_limits<float>::infinity()});
    }
  }

  void read_temperature_last() {
    if (!value_or("temperature_last", boolean)) return;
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
