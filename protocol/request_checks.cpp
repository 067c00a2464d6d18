#include "protocol/request_checks.hpp"

#include <algorithm>
#include <bitset>
#include <cfloat>
#include <limits>

#include "protocol/checker.hpp"
#include "protocol/dialect_rules.hpp"
#include "protocol/effects.hpp"
#include "protocol/enum_names.hpp"
#include "protocol/utf8.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

/// Checks one field by its type and its row of the table.
struct FieldCheck {
  Checker& check;
  std::string_view name;
  const Range& range;
  const Vocabulary* vocabulary;  ///< Without it, token ids are not checked.

  void operator()(bool /*any*/) const {}
  void operator()(std::uint64_t /*any*/) const {}
  void operator()(double value) const { check.range(name, value, range); }
  void operator()(std::int32_t value) const { check.range(name, value, range); }

  void operator()(NamedEnum auto value) const {
    check.require(!spelling(value).empty(), name, "is unknown");
  }

  void operator()(const std::vector<Stage>& stages) const {
    std::bitset<names_of(Stage{}).size()> listed;
    for (const Stage stage : stages) {
      const auto index = static_cast<std::size_t>(stage);
      if (index >= listed.size()) return check.require(false, name, "has an unknown stage");
      if (listed[index]) {
        return check.require(false, name, "lists " + std::string(spelling(stage)) + " twice");
      }
      listed.set(index);
    }
  }

  void operator()(const std::vector<Token>& ids) const {
    check.limit(name, ids.size(), "max_vocabulary", limits::max_vocabulary);
    if (vocabulary != nullptr) check.ids(name, ids, vocabulary->size);
  }

  void operator()(const std::vector<TokenBias>& entries) const {
    check.limit(name, entries.size(), "max_vocabulary", limits::max_vocabulary);
    for (const auto& [token, bias] : entries) {
      if (!(bias <= FLT_MAX)) check.require(false, name, "must be finite, or -inf to ban a token");
      if (vocabulary != nullptr && (token < 0 || token >= vocabulary->size)) {
        check.ids(name, {&token, 1}, vocabulary->size);
      }
    }
  }

  void operator()(const std::vector<std::vector<Token>>& phrases) const {
    check.limit(name, phrases.size(), "max_phrases", limits::max_phrases);
    for (const auto& phrase : phrases) {
      check.require(!phrase.empty(), name, "has an empty entry");
      check.limit(name, phrase.size(), "max_phrase_length", limits::max_phrase_length);
      if (vocabulary != nullptr) check.ids(name, phrase, vocabulary->size);
    }
  }

  void operator()(const std::vector<std::string>& strings) const {
    check.limit(name, strings.size(), "max_strings", limits::max_strings);
    for (const auto& string : strings) {
      check.require(!string.empty(), name, "has an empty string");
      check.limit(name, string.size(), "max_string_bytes", limits::max_string_bytes);
      check.require(is_utf8(string), name, "has a string that is not UTF-8");
    }
  }

  template <class T>
  void operator()(const std::optional<T>& value) const {
    if (value) (*this)(*value);
  }
};

/// The rules that a row of the table cannot state.
void check_other_rules(const Params& params, Checker& check) {
  check.require(!params.allowed_token_ids || !params.allowed_token_ids->empty(),
                "allowed_token_ids", "is empty, which allows no token");
  check.require(params.min_tokens <= params.max_tokens.value_or(params.min_tokens), "min_tokens",
                "is above max_tokens");
  check.require(params.beam_width == 1 || params.n <= params.beam_width, "n",
                "is above beam_width");
}

void check_controls(const Params& params, Checker& check) {
  const std::int32_t longest = params.repetition_max_pattern_size;
  check.require(params.repetition_min_pattern_size <= std::max(longest, 1),
                "repetition_detection.min_pattern_size", "is above max_pattern_size");
  check.require(longest == 0 || params.repetition_min_count >= 2, "repetition_detection.min_count",
                "must be at least 2");
  check.limit("reasoning_start_ids", params.reasoning_start_ids.size(), "max_phrase_length",
              limits::max_phrase_length);
  check.limit("reasoning_end_ids", params.reasoning_end_ids.size(), "max_phrase_length",
              limits::max_phrase_length);
}

/// A host may add the markers to a body that it has parsed, so only a whole request needs them.
void check_markers(const Params& params, Checker& check) {
  check.require(
      !follows_thoughts(params) ||
          (!params.reasoning_start_ids.empty() && !params.reasoning_end_ids.empty()),
      params.thinking_token_budget ? "thinking_token_budget" : "repetition_detection.action",
      "needs reasoning_start_ids and reasoning_end_ids");
}

void check_beams(const Params& params, Checker& check) {
  if (params.beam_width == 1) return;
  constexpr std::string_view never = "not for beam search";
  check.require(params.mirostat == 0, "mirostat:", never);
  check.require(params.adaptive_target < 0, "adaptive_target:", never);
  check.require(!params.logprobs, "logprobs:", "not for beam search, which reports their sums");
  check.require(!params.return_entropy, "return_entropy:", never);
  check.require(!params.return_sampling_mask, "return_sampling_mask:", never);
  check.require(params.logprob_token_ids.empty(), "logprob_token_ids:", never);
  check.require(!params.host_decides_end, "host_decides_end:", never);

  // transformers' search scores whole rows, and ours sees only a list of each beam's best tokens.
  check.require(!penalises_beam_scores(params) || params.repetition_penalty > 1,
                "repetition_penalty:", "must be at least 1 in transformers' beam search");
  if (!samples_beams(params)) return;
  constexpr std::string_view not_sampled = "not for a beam search with do_sample";
  check.require(!penalises_beam_scores(params), "repetition_penalty:", not_sampled);
  check.require(params.dynatemp_range == 0, "dynatemp_range:", not_sampled);
  check.require(params.epsilon_cutoff == 0, "epsilon_cutoff:", not_sampled);
  check.require(params.eta_cutoff == 0, "eta_cutoff:", not_sampled);
  check.require(params.top_k > 0 && is_listed(params, Stage::top_k),
                "top_k:", "a beam search with do_sample needs one");
  check.limit("top_k in a beam search with do_sample", std::max(params.top_k, params.min_keep),
              "max_top_logprobs", limits::max_top_logprobs);
}

void check_params(const Params& params, const Vocabulary* vocabulary, Checker& check) {
  for (const Parameter& parameter : parameters()) {
    const bool ids_matter = !parameter.is_idle(params) && (parameter.name != "logit_bias" ||
                                                           !rules_of(params).skips_stray_biases);
    parameter.visit(
        FieldCheck{check, parameter.name, parameter.range, ids_matter ? vocabulary : nullptr},
        params);
  }
  check_other_rules(params, check);
  check_controls(params, check);
  if (vocabulary == nullptr) return;
  check_markers(params, check);
  check_beams(params, check);
  if (!vocabulary->text.empty()) return;
  check.require(params.stop.empty(), "stop",
                "needs the vocabulary's text; without it, use stop_sequences");
  // Clients send their default breakers even with DRY off, and nothing is lost then.
  const auto& breakers = params.dry_sequence_breakers;
  check.require(!uses_dry(params) || !breakers || breakers->empty(), "dry_sequence_breakers",
                "needs the vocabulary's text; without it, use dry_sequence_breaker_ids");
}

}  // namespace

Status past_limit(std::string_view field, std::string_view limit_name, std::int64_t limit) {
  return {Code::invalid_argument, std::string(field) + " is past limits::" +
                                      std::string(limit_name) + " (" + std::to_string(limit) + ")"};
}

std::int64_t state_bytes(const Params& params, std::size_t history_tokens,
                         std::int32_t vocabulary_size) {
  constexpr std::size_t fixed_bytes = 4096;
  constexpr std::size_t token_bytes = 32;
  constexpr std::size_t list_overhead_tokens = 2;
  std::size_t tokens = params.logit_bias.size() + params.stop_token_ids.size();
  tokens += params.logprob_token_ids.size() + params.hold_back_token_ids.size() +
            params.reasoning_start_ids.size() + params.reasoning_end_ids.size() +
            static_cast<std::size_t>(std::max(params.repetition_max_pattern_size, 0));
  if (params.return_sampling_mask)
    tokens += static_cast<std::size_t>(vocabulary_size) / 8 / token_bytes;
  if (params.allowed_token_ids) tokens += params.allowed_token_ids->size();
  if (params.dry_sequence_breaker_ids) tokens += params.dry_sequence_breaker_ids->size();
  const auto add_each = [&](const auto& lists) {
    for (const auto& list : lists) tokens += list.size() + list_overhead_tokens;
  };
  add_each(params.bad_words_ids);
  add_each(params.stop_sequences);
  add_each(params.stop);
  if (params.dry_sequence_breakers) add_each(*params.dry_sequence_breakers);
  return static_cast<std::int64_t>(fixed_bytes + token_bytes * tokens) + vocabulary_size / 2 +
         static_cast<std::int64_t>(history_tokens) *
             history_token_bytes(params.mirostat != 0 || params.adaptive_target >= 0);
}

std::int64_t state_bytes(const Request& request, std::int32_t vocabulary_size) {
  return state_bytes(request.params, request.prompt.size() + request.output.size(),
                     vocabulary_size);
}

Status room_for_state(std::int64_t bytes) {
  if (bytes <= limits::max_state_bytes) return {};
  return {
      Code::busy,
      past_limit("the state of all sequences", "max_state_bytes", limits::max_state_bytes).message};
}

Status validate_ranges(const Params& params) {
  Checker check;
  check_params(params, nullptr, check);
  return std::move(check).status();
}

Status validate_range(const Parameter& parameter, const Params& params) {
  Checker check;
  parameter.visit(FieldCheck{check, parameter.name, parameter.range, nullptr}, params);
  return std::move(check).status();
}

Status refuse_placeholders(std::span<const Token> prompt, std::int32_t vocabulary_size) {
  Checker check;
  check.ids("prompt", prompt, vocabulary_size);
  return std::move(check).status();
}

Status validate(const Params& params, const Vocabulary& vocabulary) {
  Checker check;
  check.range("vocabulary.size", vocabulary.size, {.low = 1});
  check_params(params, &vocabulary, check);
  return std::move(check).status();
}

Status validate(const Vocabulary& vocabulary) {
  Checker check;
  check.range("vocabulary.size", vocabulary.size, {.low = 1});
  check.limit("vocabulary.size", vocabulary.size, "max_vocabulary", limits::max_vocabulary);
  check.require(vocabulary.text.empty() || std::ssize(vocabulary.text) == vocabulary.size,
                "vocabulary.text", "must be empty or have an entry for every token");
  check.ids("vocabulary.end_tokens", vocabulary.end_tokens, vocabulary.size);
  return std::move(check).status();
}

Status validate(const Request& request, const Vocabulary& vocabulary) {
  if (Status status = validate(request.params, vocabulary); !status.ok()) return status;
  Checker check;
  check.limit("prompt plus output", request.prompt.size() + request.output.size(), "max_history",
              limits::max_history);
  check.limit(
      "n or beam_width, times the state of a sequence,",
      std::max(request.params.n, request.params.beam_width) * state_bytes(request, vocabulary.size),
      "max_request_state_bytes", limits::max_request_state_bytes);
  check.ids("output", request.output, vocabulary.size);
  check.range("sample", request.sample,
              {0, std::numeric_limits<std::int32_t>::max() - (request.params.n - 1.0)});
  return std::move(check).status();
}

}  // namespace tombola
