#include "protocol/body.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <unordered_map>

#include "protocol/parameters.hpp"

namespace tombola::json {
namespace {

/// Keys that `Reading` reads in groups.
constexpr auto switches = std::to_array<DialectKey>({
    {"logprobs", "logprobs"},
    {"top_logprobs", "logprobs"},
    {"n_probs", "logprobs"},
    {"return_logprob", "logprobs"},
    {"top_logprobs_num", "logprobs"},
    {"dynatemp_min", "dynatemp_range"},
    {"dynatemp_max", "dynatemp_range"},
    {"use_beam_search", "beam_width"},
    {"best_of", "best_of"},
    {"custom_token_bans", "custom_token_bans"},
    {"temperature_last", "temperature_last"},
    {"do_sample", "do_sample"},
});

/// Names that count only if the body has no other for the parameter. Clients send them beside the
/// others, and not always with the same meaning.
constexpr auto fallbacks = std::to_array<DialectKey>({
    {"rep_pen", "repetition_penalty"},
    {"num_predict", "max_tokens"},
    {"max_length", "max_tokens"},
    {"sampler_seed", "seed"},
    {"sampling_seed", "seed"},
    {"stop_sequence", "stop"},
    {"stopping_strings", "stop"},
});

/// Without a dialect, only Ollama's object is added to our names.
constexpr DialectTable no_dialect{.nested = "options"};

const DialectTable& table_of(Dialect dialect) {
  switch (dialect) {
    case Dialect::none: break;
    case Dialect::llama_server: return llama_server_table;
    case Dialect::vllm: return vllm_table;
    case Dialect::sglang: return sglang_table;
    case Dialect::aphrodite: return aphrodite_table;
    case Dialect::transformers: return transformers_table;
  }
  return no_dialect;
}

struct Meaning {
  std::string_view setting;  ///< Empty for an object of parameters.
  bool is_switch = false;
  int rank = 0;
  int order = 0;
};

using Meanings = std::unordered_map<std::string_view, Meaning>;

Meanings list_meanings() {
  Meanings all;
  int order = 0;
  for (const DialectKey& key : switches) all.emplace(key.key, Meaning{key.parameter, true});
  for (const Parameter& parameter : parameters()) {
    const std::string_view name = parameter.name;
    all.emplace(name, Meaning{.setting = name, .order = ++order});
    if (const auto dot = name.find('.'); dot != name.npos)
      all.emplace(name.substr(0, dot), Meaning{});
    for (const std::string_view alias : parameter.aliases) {
      if (!alias.empty()) all.emplace(alias, Meaning{.setting = name, .order = ++order});
    }
  }
  for (const DialectKey& key : fallbacks) {
    all.emplace(key.key, Meaning{.setting = key.parameter, .rank = ++order});
  }
  return all;
}

/// What a key means without a dialect. Null if it is unknown.
const Meaning* meaning_of(std::string_view key) {
  // Never destroyed, since a host's thread may still be parsing when the process exits.
  static const Meanings& meanings = *new Meanings(list_meanings());
  const auto found = meanings.find(key);
  return found == meanings.end() ? nullptr : &found->second;
}

}  // namespace

std::map<std::string_view, std::string_view> settings_by_key() {
  std::map<std::string_view, std::string_view> settings;
  for (const auto& [key, meaning] : list_meanings()) {
    settings.emplace(key, meaning.setting.empty() ? key : meaning.setting);
  }
  return settings;
}

Body::Body(const Value& request, const Value& host_defaults, Dialect dialect)
    : dialect_(table_of(dialect)),
      request_(request),
      has_dialect_(dialect != Dialect::none),
      engine_defaults_(parse_body(dialect_.defaults)) {
  const Names names = has_dialect_ ? Names::of_dialect : Names::all;
  add_nested_layer(dialect_.extras, Names::all);
  add_layer(request, {}, names);
  add_nested_layer(dialect_.nested, names);
  request_layers_ = layers_;
  add_layer(host_defaults, {}, Names::all);
  add_layer(engine_defaults_, {}, Names::all);
  drop_overridden();
}

const Member* Body::find(std::string_view key) const {
  const auto found = std::ranges::find(counted_, key, &Member::key);
  return found == counted_.end() ? nullptr : &*found;
}

void Body::add_nested_layer(std::string_view holder, Names names) {
  const auto found = request_.find(std::string(holder));
  if (!holder.empty() && found != request_.end() && found->is_object()) {
    add_layer(*found, holder, names);
  }
}

void Body::add_layer(const Value& object, std::string_view holder, Names names) {
  for (const auto& [key, value] : object.get_ref<const Value::object_t&>()) {
    const bool is_layer = &object == &request_ && value.is_object() && !key.empty() &&
                          (key == dialect_.nested || key == dialect_.extras);
    if (!is_layer) add({.key = key, .holder = holder, .value = &value, .layer = layers_}, names);
  }
  ++layers_;
}

void Body::add(Member member, Names names) {
  const Value& value = *member.value;
  if (value.is_null()) return;
  const Meaning* meaning = meaning_of(member.key);
  if (meaning != nullptr && meaning->setting.empty()) {
    if (!value.is_object()) refuse_value(member.key, "an object", value);
    for (const auto& [key, inner] : value.get_ref<const Value::object_t&>()) {
      Member part = member;
      part.key.append(".").append(key);
      part.value = &inner;
      add(std::move(part), names);
    }
    return;
  }

  bool counts = false;
  if (meaning != nullptr) {
    member.setting = meaning->setting;
    member.is_switch = meaning->is_switch;
    member.rank = meaning->rank;
    member.order = meaning->order;
    counts = names == Names::all || (parameter_named(member.key) != nullptr &&
                                     std::ranges::count(dialect_.lacks, member.key) == 0);
  }
  const auto listed = std::ranges::find(dialect_.keys, member.key, &DialectKey::key);
  if (listed != dialect_.keys.end()) {
    counts = true;
    if (!listed->parameter.empty()) member.setting = listed->parameter;
    if (member.setting.empty()) member.setting = listed->key;
    member.read = listed->read;
    member.rank = static_cast<int>(listed - dialect_.keys.end());
  }
  (counts ? counted_ : unread_).push_back(std::move(member));
}

void Body::drop_overridden() {
  const auto overrides = [](const Member& one, const Member& other) {
    if (one.setting != other.setting) return false;
    if (one.layer != other.layer) return one.layer < other.layer;
    return !one.is_switch && !other.is_switch && one.rank < other.rank;
  };
  std::vector<Member> winners;
  for (const Member& member : counted_) {
    if (std::ranges::none_of(counted_, [&](const Member& one) { return overrides(one, member); })) {
      winners.push_back(member);
    } else if (!has_dialect_ && !is_default(member)) {
      unread_.push_back(member);  // No engine's rule says that the client meant it to lose.
    }
  }
  std::ranges::stable_sort(winners, {}, &Member::order);
  counted_ = std::move(winners);
}

}  // namespace tombola::json
