#include "protocol/reading.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>

#include "protocol/effects.hpp"
#include "protocol/failure.hpp"
#include "protocol/field_readers.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/unread_keys.hpp"
#include "tombola/limits.hpp"

namespace tombola::json {
namespace {

/// The dialect decides how all other keys are read, so it is read before them.
Dialect dialect_of(const Value& request, const Value& host_defaults, Dialect otherwise) {
  ParsedParams parsed{.params = {.dialect = otherwise}};
  for (const Value* body : {&host_defaults, &request}) {
    const auto found = body->find("dialect");
    if (found == body->end() || found->is_null()) continue;
    read_parameter(*parameter_named("dialect"), {"dialect", *found}, parsed);
  }
  return parsed.params.dialect;
}

}  // namespace

Reading::Reading(const Value& request, const Value& host_defaults, const ParserOptions& options,
                 std::optional<std::size_t> prompt_size)
    : options_(options),
      prompt_size_(prompt_size),
      parsed_{.params = {.dialect = dialect_of(request, host_defaults, options.dialect)}},
      body_(request, host_defaults, parsed_.params.dialect) {}

ParsedParams Reading::read_all() && {
  std::vector<const Member*> additions;
  for (const Member& member : body_.counted()) {
    if (member.is_switch || member.setting == "dialect") continue;
    if (const Parameter* parameter = parameter_named(member.setting)) {
      read_parameter_key(*parameter, member);
    } else {
      additions.push_back(&member);
    }
  }
  for (const Member* member : additions) member->read({member->key, *member->value}, *this);
  for (const Token id : get("custom_token_bans", token_list).value_or(std::vector<Token>())) {
    params().logit_bias.push_back({id, -std::numeric_limits<float>::infinity()});
  }
  read_logprobs();
  read_dynatemp_bounds();
  read_beam_switch();
  read_temperature_last();
  apply_clamps();
  if (!get("do_sample", boolean).value_or(true)) make_greedy();
  if (body_.dialect().adjust != nullptr) body_.dialect().adjust(*this);
  check_ranges();
  check_order();
  report_unread();
  return std::move(parsed_);
}

void Reading::read_as(std::string_view parameter, const Given& given) {
  read_parameter(*parameter_named(parameter), given, parsed_);
}

std::string_view Reading::source_of(std::string_view parameter) const {
  const auto found = sources_.find(parameter);
  return found == sources_.end() ? std::string_view() : found->second;
}

bool Reading::is_requested(std::string_view parameter) const {
  const Member* member = body_.find(source_of(parameter));
  return member != nullptr && !body_.is_default(*member);
}

std::vector<Token> Reading::tokenize(std::string_view key, std::string_view text,
                                     bool special) const {
  if (!can_tokenize()) {
    refuse(key, "holds the text " + json::quoted(text) + ", and the host gives no tokenizer");
  }
  Result<std::vector<Token>> ids = guarded([&] { return options_.tokenizer(text, special); });
  if (ids.ok()) return *std::move(ids);
  throw Failure({Code::host_error, std::string(key) + ": tokenizer: " + ids.status().message});
}

void Reading::mark_unsupported(std::string_view key) {
  std::vector<std::string>& keys = parsed_.unsupported;
  if (std::ranges::count(keys, key) == 0) keys.emplace_back(key);
}

void Reading::report_unsupported(std::string_view key) {
  if (std::ranges::count(parsed_.unsupported, key) != 0) return;
  mark_unsupported(key);
  warn(std::string(key) + " is not applied in full under this dialect");
}

void Reading::reset(const Parameter& parameter) {
  const Params defaults;
  parameter.visit([](auto& field, const auto& value) { field = value; }, params(), defaults);
}

void Reading::make_greedy() {
  Params& ours = params();
  std::string ignored;
  for (const Parameter& parameter : parameters()) {
    if (!parameter.stage || is_edit(*parameter.stage)) continue;
    if (parameter.is_set(ours) && is_requested(parameter.name)) {
      ignored.append(ignored.empty() ? "" : ", ").append(parameter.name);
    }
    reset(parameter);
  }
  if (!ignored.empty()) warn("do_sample is false, which leaves without effect: " + ignored);
  ours.temperature = 0;
  ours.mirostat = 0;
  ours.adaptive_target = -1;
  if (!is_listed(ours, Stage::temperature)) ours.samplers->push_back(Stage::temperature);
}

void Reading::read_parameter_key(const Parameter& parameter, const Member& member) {
  const Given given{member.key, *member.value};
  const auto [source, is_first] = sources_.emplace(parameter.name, member.key);
  const std::optional<Params> before = is_first ? std::nullopt : std::optional(params());
  try {
    member.read != nullptr ? member.read(given, *this) : read_parameter(parameter, given, parsed_);
  } catch (const Refusal& refusal) {
    reset(parameter);
    unreadable_.emplace(parameter.name, refusal.what());
  }
  if (before && *before != params()) {
    unreadable_.emplace(parameter.name,
                        member.key + " disagrees with " + std::string(source->second));
  }
}

template <class T>
void Reading::set(std::string_view parameter, std::string_view key, T& field, const T& value) {
  const auto [source, is_first] = sources_.emplace(parameter, key);
  if (!is_first && field != value) refuse(key, "disagrees with " + std::string(source->second));
  field = value;
}

/// `logprobs` is a count or a switch. Clients send the other counts as 0 when they want none.
void Reading::read_logprobs() {
  std::optional<std::int32_t>& logprobs = params().logprobs;
  for (const std::string_view key : {"top_logprobs", "n_probs", "top_logprobs_num"}) {
    const std::optional<std::int32_t> count = get(key, saturated_integer);
    if (count.value_or(0) != 0) set("logprobs", key, logprobs, count);
  }
  // Only llama-server's dialect reads `n_probs`, and there it wins.
  if (params().dialect != Dialect::none && source_of("logprobs") == "n_probs") return;
  for (const std::string_view key : {"logprobs", "return_logprob"}) {
    const Member* member = body_.find(key);
    if (member == nullptr) continue;
    const Value& value = *member->value;
    std::optional<std::int32_t> count;
    if (!value.is_boolean() && value != "true" && value != "false") {
      count = saturated_integer(value, key);
    } else if (boolean(value, key)) {
      count = logprobs.value_or(0);
    }
    set("logprobs", key, logprobs, count);
  }
}

/// Aphrodite gives dynamic temperature by its ends, which are both 0 when it is off.
void Reading::read_dynatemp_bounds() {
  const double low = get("dynatemp_min", number).value_or(0);
  const double high = get("dynatemp_max", number).value_or(0);
  if (low == 0 && high == 0) return;
  if (!(low >= 0 && low <= high && high <= FLT_MAX)) {
    refuse("dynatemp_min and dynatemp_max", "must be finite, at least 0 and in that order");
  }
  const double middle = (low + high) / 2;
  if (sources_.contains("temperature") && params().temperature != middle) {
    warn("temperature has no effect: dynatemp_min and dynatemp_max replace it");
  }
  params().temperature = middle;
  set("dynatemp_range", "dynatemp_max", params().dynatemp_range, (high - low) / 2);
}

/// vLLM switches beams on, and takes their width from `best_of` or else `n`.
void Reading::read_beam_switch() {
  constexpr std::string_view key = "use_beam_search";
  Params& ours = params();
  const std::optional<bool> is_on = get(key, boolean);
  if (!is_on) return;
  if (!*is_on) return set("beam_width", key, ours.beam_width, 1);
  if (sources_.emplace("beam_width", key).second) {
    ours.beam_width = get("best_of", saturated_integer).value_or(ours.n);
  }
  if (ours.beam_width == 1) ours.top_k = 1;  // A single beam takes the best token.
}

void Reading::read_temperature_last() {
  if (!get("temperature_last", boolean).value_or(false)) return;
  std::vector<Stage> order;
  if (!params().samplers) order = {Stage::penalties, Stage::dry};
  for (const Stage stage : stage_order(params())) order.push_back(stage);
  std::stable_partition(order.begin(), order.end(),
                        [](Stage stage) { return stage != Stage::temperature; });
  params().samplers = std::move(order);
}

void Reading::apply_clamps() {
  for (const Clamp& clamp : body_.dialect().clamps) {
    const auto apply = [&]<class T>(T& field) {
      if constexpr (std::is_signed_v<T>) {
        const auto value = static_cast<double>(field);
        if (std::isfinite(value)) field = static_cast<T>(std::clamp(value, clamp.low, clamp.high));
      }
    };
    parameter_named(clamp.parameter)->visit(apply, params());
  }
}

/// Clients send every setting of their form, so a sampler that is off takes any value.
void Reading::check_ranges() {
  for (const Parameter& parameter : parameters()) {
    if (parameter.is_idle(params())) {
      if (!validate_range(parameter, params()).ok()) reset(parameter);
    } else if (const auto found = unreadable_.find(parameter.name); found != unreadable_.end()) {
      throw Refusal(found->second);
    }
  }
  const Status status = validate_ranges(params());
  if (status.ok()) return;
  // A refusal names the key that the client wrote as well as ours.
  const std::string name = status.message.substr(0, status.message.find(' '));
  const std::string source(source_of(name));
  throw Refusal(source.empty() || source == name ? status.message : source + ": " + status.message);
}

/// Edits always run before the stages, wherever a list has them.
void Reading::check_order() {
  const Params& ours = params();
  if (!ours.samplers) return;
  const auto is_on = [&](Stage stage) {
    return std::ranges::any_of(parameters(), [&](const Parameter& parameter) {
      return parameter.stage == stage && parameter.is_set(ours) && !parameter.is_idle(ours);
    });
  };
  bool follows_stage = false;
  for (const Stage stage : *ours.samplers) {
    if (!is_on(stage)) continue;
    if (is_edit(stage) && follows_stage) mark_unsupported(source_of("samplers"));
    follows_stage |= !is_edit(stage);
  }
}

void Reading::report_unread() {
  std::int32_t unused = 0;
  const auto report = [&](const Member& member) {
    if (std::ranges::count(options_.host_keys, member.key) != 0) return;
    const Unread kind = classify(member, params());
    if (kind == Unread::harmless) return;
    if (kind == Unread::unsupported) mark_unsupported(member.path());
    if (++unused <= limits::max_unused_keys_named)
      warn(json::quoted(member.path()) + " is not used");
  };
  std::ranges::for_each(body_.unread(), report);
  const Member* best_of = body_.find("best_of");
  if (best_of != nullptr && !get("use_beam_search", boolean).value_or(false)) report(*best_of);
  if (unused <= limits::max_unused_keys_named) return;
  warn("unused keys past limits::max_unused_keys_named: " +
       std::to_string(unused - limits::max_unused_keys_named));
}

}  // namespace tombola::json
