#include "protocol/request_checks.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "protocol/effects.hpp"
#include "protocol/stage_names.hpp"
#include "protocol/utf8.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

std::string spelled(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

#if defined(__x86_64__)
/// As unsigned numbers, so that a negative id is large. It takes one instruction for eight ids.
[[gnu::target("avx2")]] std::uint32_t largest_with_avx2(std::span<const Token> tokens) {
  constexpr std::size_t lanes = 32;
  std::array<std::uint32_t, lanes> largest{};
  for (; tokens.size() >= lanes; tokens = tokens.subspan(lanes)) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      largest[lane] = std::max(largest[lane], static_cast<std::uint32_t>(tokens[lane]));
    }
  }
  std::uint32_t result = std::ranges::max(largest);
  for (const Token token : tokens) result = std::max(result, static_cast<std::uint32_t>(token));
  return result;
}
#endif

/// Without a branch or an unsigned comparison, so that even SSE2 takes four ids at a time.
bool all_below(std::span<const Token> tokens, std::int32_t size) {
#if defined(__x86_64__)
  constexpr std::size_t long_list = 256;
  if (tokens.size() >= long_list && __builtin_cpu_supports("avx2")) {
    return std::cmp_less(largest_with_avx2(tokens), size);
  }
#endif
  constexpr std::size_t lanes = 16;
  const auto last = static_cast<std::uint32_t>(size - 1);
  const auto sign_if_outside = [last](Token token) {
    return static_cast<std::uint32_t>(token) | (last - static_cast<std::uint32_t>(token));
  };
  std::array<std::uint32_t, lanes> signs{};
  for (; tokens.size() >= lanes; tokens = tokens.subspan(lanes)) {
    for (std::size_t lane = 0; lane < lanes; ++lane) signs[lane] |= sign_if_outside(tokens[lane]);
  }
  std::uint32_t sign = 0;
  for (const Token token : tokens) sign |= sign_if_outside(token);
  for (const std::uint32_t lane : signs) sign |= lane;
  return sign >> 31 == 0;
}

/// Runs checks one after another and keeps the first refusal.
class Checker {
 public:
  Status status() && { return std::move(status_); }

  void require(bool holds, std::string_view field, std::string_view complaint) {
    if (holds || !status_.ok()) return;
    status_ = {Code::invalid_argument, std::string(field) + " " + std::string(complaint)};
  }

  /// For a value that works at any size, since the kernels clamp it or keep it as a double.
  void wide_range(std::string_view field, double value, double low, double high = unbounded) {
    if (!std::isfinite(value)) {
      require(false, field, "must be finite");
    } else if (value < low || value > high) {
      const bool too_low = value < low;
      require(false, field,
              (too_low ? "must be at least " : "must be at most ") + spelled(too_low ? low : high) +
                  ", not " + spelled(value));
    }
  }

  void range(std::string_view field, double value, double low, double high = unbounded) {
    wide_range(field, value, low, high);
    if (std::abs(value) > FLT_MAX || (value != 0 && static_cast<float>(value) == 0)) {
      require(false, field, "does not fit a 32-bit float: " + spelled(value));
    }
  }

  template <class Amount>
  void limit(std::string_view field, Amount amount, std::string_view name, std::int64_t most) {
    if (status_.ok() && std::cmp_greater(amount, most)) status_ = past_limit(field, name, most);
  }

  void ids(std::string_view field, std::span<const Token> tokens, std::int32_t size) {
    if (!status_.ok() || all_below(tokens, size)) return;
    const Token stray = *std::ranges::find_if(tokens, [&](Token t) { return t < 0 || t >= size; });
    require(false, field,
            "has token id " + std::to_string(stray) + ", outside the vocabulary of " +
                std::to_string(size));
  }

  void phrases(std::string_view field, const std::vector<std::vector<Token>>& phrases) {
    limit(field, phrases.size(), "max_phrases", limits::max_phrases);
    for (const auto& phrase : phrases) {
      require(!phrase.empty(), field, "has an empty entry");
      limit(field, phrase.size(), "max_phrase_length", limits::max_phrase_length);
    }
  }

  void strings(std::string_view field, const std::vector<std::string>& strings) {
    limit(field, strings.size(), "max_strings", limits::max_strings);
    for (const auto& string : strings) {
      require(!string.empty(), field, "has an empty string");
      limit(field, string.size(), "max_string_bytes", limits::max_string_bytes);
      require(is_utf8(string), field, "has a string that is not UTF-8");
    }
  }

  void id_list(std::string_view field, std::size_t size) {
    limit(field, size, "max_vocabulary", limits::max_vocabulary);
  }

 private:
  Status status_;
};

void check_stages(const Params& params, Checker& check) {
  check.require(params.profile <= Profile::hf, "profile", "is unknown");
  if (params.samplers) {
    std::uint32_t listed = 0;
    for (const Stage stage : *params.samplers) {
      check.require(stage <= Stage::dry, "samplers", "has an unknown stage");
      if (stage > Stage::dry) break;
      const std::uint32_t bit = 1U << static_cast<unsigned>(stage);
      if ((listed & bit) != 0) {
        check.require(false, "samplers", "lists " + std::string(name(stage)) + " twice");
        break;
      }
      listed |= bit;
    }
  }
  check.wide_range("temperature", params.temperature, 0);
  check.range("dynatemp_range", params.dynatemp_range, 0);
  check.range("dynatemp_exponent", params.dynatemp_exponent, 0);
  check.range("top_k", params.top_k, -1);
  check.wide_range("top_p", params.top_p, 0, 1);
  check.wide_range("min_p", params.min_p, 0, 1);
  check.range("top_n_sigma", params.top_n_sigma, -unbounded);
  check.wide_range("typical_p", params.typical_p, 0, 1);
  check.wide_range("top_a", params.top_a, 0);
  check.wide_range("epsilon_cutoff", params.epsilon_cutoff, 0, 1);
  check.wide_range("eta_cutoff", params.eta_cutoff, 0, 1);
  check.wide_range("xtc_probability", params.xtc_probability, 0, 1);
  check.wide_range("xtc_threshold", params.xtc_threshold, 0, 1);
  check.range("min_keep", params.min_keep, 0);
  check.range("mirostat", params.mirostat, 0, 2);
  check.range("mirostat_tau", params.mirostat_tau, 0);
  check.range("mirostat_eta", params.mirostat_eta, 0);
  check.range("adaptive_target", params.adaptive_target, -unbounded, 1);
  check.range("adaptive_decay", params.adaptive_decay, 0, 0.99);
}

void check_edits(const Params& params, Checker& check) {
  check.id_list("logit_bias", params.logit_bias.size());
  for (const TokenBias& entry : params.logit_bias) {
    check.require(entry.bias <= FLT_MAX, "logit_bias", "must be finite, or -inf to ban a token");
  }
  check.range("repetition_penalty", params.repetition_penalty, -unbounded);
  check.require(params.repetition_penalty > 0, "repetition_penalty", "must be above 0 (1 is off)");
  check.range("frequency_penalty", params.frequency_penalty, -unbounded);
  check.range("presence_penalty", params.presence_penalty, -unbounded);
  check.range("repeat_last_n", params.repeat_last_n.value_or(0), -1);
  check.range("dry_multiplier", params.dry_multiplier, 0);
  check.range("dry_base", params.dry_base, 1);
  check.range("dry_allowed_length", params.dry_allowed_length, 1);
  check.range("dry_penalty_last_n", params.dry_penalty_last_n, -1);
  if (const auto& ids = params.dry_sequence_breaker_ids) {
    check.id_list("dry_sequence_breaker_ids", ids->size());
  }
  if (const auto& strings = params.dry_sequence_breakers) {
    check.strings("dry_sequence_breakers", *strings);
  }
  if (const auto& ids = params.allowed_token_ids) {
    check.require(!ids->empty(), "allowed_token_ids", "is empty, which allows no token");
    check.id_list("allowed_token_ids", ids->size());
  }
  check.phrases("bad_words_ids", params.bad_words_ids);
  check.range("no_repeat_ngram_size", params.no_repeat_ngram_size, 0);
}

void check_output(const Params& params, Checker& check) {
  check.range("max_tokens", params.max_tokens.value_or(1), 1);
  check.range("min_tokens", params.min_tokens, 0);
  check.require(params.min_tokens <= params.max_tokens.value_or(params.min_tokens), "min_tokens",
                "is above max_tokens");
  check.id_list("stop_token_ids", params.stop_token_ids.size());
  check.phrases("stop_sequences", params.stop_sequences);
  check.strings("stop", params.stop);
  check.range("logprobs", params.logprobs.value_or(0), 0);
  check.limit("logprobs", params.logprobs.value_or(0), "max_top_logprobs",
              limits::max_top_logprobs);
  check.require(params.logprobs_mode <= LogprobsMode::processed, "logprobs_mode", "is unknown");
  check.range("n", params.n, 1);
  check.limit("n", params.n, "max_samples", limits::max_samples);
  check.range("beam_width", params.beam_width, 1);
  check.limit("beam_width", params.beam_width, "max_beam_width", limits::max_beam_width);
  check.require(params.beam_width == 1 || params.n <= params.beam_width, "n",
                "is above beam_width");
  check.range("length_penalty", params.length_penalty, -unbounded);
}

void check_ranges(const Params& params, Checker& check) {
  check_stages(params, check);
  check_edits(params, check);
  check_output(params, check);
}

void check_against(const Params& params, const Vocabulary& vocabulary, Checker& check) {
  const std::int32_t size = vocabulary.size;
  for (const TokenBias& entry : params.logit_bias) {
    if (entry.token < 0 || entry.token >= size) check.ids("logit_bias", {&entry.token, 1}, size);
  }
  if (const auto& ids = params.dry_sequence_breaker_ids) {
    check.ids("dry_sequence_breaker_ids", *ids, size);
  }
  if (const auto& ids = params.allowed_token_ids) check.ids("allowed_token_ids", *ids, size);
  for (const auto& word : params.bad_words_ids) check.ids("bad_words_ids", word, size);
  check.ids("stop_token_ids", params.stop_token_ids, size);
  for (const auto& sequence : params.stop_sequences) check.ids("stop_sequences", sequence, size);
  if (!vocabulary.text.empty()) return;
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
  std::size_t tokens = history_tokens + params.logit_bias.size() + params.stop_token_ids.size();
  if (params.allowed_token_ids) tokens += params.allowed_token_ids->size();
  if (params.dry_sequence_breaker_ids) tokens += params.dry_sequence_breaker_ids->size();
  const auto add_each = [&](const auto& lists) {
    for (const auto& list : lists) tokens += list.size() + list_overhead_tokens;
  };
  add_each(params.bad_words_ids);
  add_each(params.stop_sequences);
  add_each(params.stop);
  if (params.dry_sequence_breakers) add_each(*params.dry_sequence_breakers);
  return static_cast<std::int64_t>(fixed_bytes + token_bytes * tokens) + vocabulary_size / 2;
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
  check_ranges(params, check);
  return std::move(check).status();
}

Status validate(const Params& params, const Vocabulary& vocabulary) {
  Checker check;
  check.range("vocabulary.size", vocabulary.size, 1);
  check_ranges(params, check);
  check_against(params, vocabulary, check);
  return std::move(check).status();
}

Status validate(const Vocabulary& vocabulary) {
  Checker check;
  check.range("vocabulary.size", vocabulary.size, 1);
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
  check.ids("prompt", request.prompt, vocabulary.size);
  check.ids("output", request.output, vocabulary.size);
  check.range("sample", request.sample, 0,
              std::numeric_limits<std::int32_t>::max() - (request.params.n - 1));
  return std::move(check).status();
}

}  // namespace tombola
