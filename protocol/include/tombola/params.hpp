#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/status.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola {

/// Whose order of stages and whose defaults a request follows.
enum class Profile : std::uint8_t { vllm, llama_cpp, hf };

/// The engine whose reading of a request to follow. docs/dialects.md lists the differences.
enum class Dialect : std::uint8_t { none, llama_server, vllm, sglang, aphrodite, transformers };

enum class Stage : std::uint8_t {
  temperature,
  top_k,
  top_p,
  min_p,
  top_n_sigma,
  typical_p,
  top_a,
  epsilon_cutoff,
  eta_cutoff,
  xtc,
  penalties,  ///< Edits always run first; a `samplers` list only turns these two on or off.
  dry,
  top_h,
};

enum class LogprobsMode : std::uint8_t { raw, processed };

/// How random bits become a token. Both give the same distribution.
enum class DrawMethod : std::uint8_t {
  cdf,     ///< Walks the running sum of the weights.
  gumbel,  ///< Holds a race, whose winner seldom changes when the logits move a little.
};

/// What follows when `repetition_detection` finds a loop.
enum class RepetitionAction : std::uint8_t { stop, end_reasoning };

struct TokenBias {
  Token token = 0;
  float bias = 0;  ///< Negative infinity bans the token.

  bool operator==(const TokenBias&) const = default;
};

/// A request's settings. Everything is off by default. docs/parameters.md gives rules and ranges.
struct Params {
  std::optional<std::uint64_t> seed;  ///< Without one, a fresh seed is made and reported.
  Profile profile = Profile::vllm;
  std::optional<std::vector<Stage>> samplers;  ///< Replaces the profile's order.

  double temperature = 1;
  double dynatemp_range = 0;
  double dynatemp_exponent = 1;
  std::int32_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double top_n_sigma = 0;
  double typical_p = 1;
  double top_a = 0;
  double epsilon_cutoff = 0;
  double eta_cutoff = 0;
  double xtc_probability = 0;
  double xtc_threshold = 0.1;
  std::int32_t min_keep = 0;

  std::int32_t mirostat = 0;
  double mirostat_tau = 5;
  double mirostat_eta = 0.1;
  double adaptive_target = -1;  ///< Negative is off.
  double adaptive_decay = 0.9;

  std::vector<TokenBias> logit_bias;
  double repetition_penalty = 1;
  double frequency_penalty = 0;
  double presence_penalty = 0;
  std::optional<std::int32_t> repeat_last_n;  ///< 0 is off and -1 is all of history.

  double dry_multiplier = 0;
  double dry_base = 1.75;
  std::int32_t dry_allowed_length = 2;
  std::int32_t dry_penalty_last_n = -1;  ///< 0 is off and -1 is all of history.
  std::optional<std::vector<Token>> dry_sequence_breaker_ids;
  std::optional<std::vector<std::string>> dry_sequence_breakers;

  std::optional<std::vector<Token>> allowed_token_ids;
  std::vector<std::vector<Token>> bad_words_ids;
  std::int32_t no_repeat_ngram_size = 0;

  std::optional<std::int32_t> max_tokens;
  std::int32_t min_tokens = 0;
  bool ignore_eos = false;
  std::vector<Token> stop_token_ids;
  std::vector<std::vector<Token>> stop_sequences;
  std::vector<std::string> stop;

  /// How many of the best tokens to list beside the pick. -1 is all of them.
  std::optional<std::int32_t> logprobs;
  LogprobsMode logprobs_mode = LogprobsMode::raw;

  std::int32_t n = 1;
  std::int32_t beam_width = 1;
  double length_penalty = 1;
  bool early_stopping = false;
  /// transformers' `early_stopping: "never"`: search on while any beam could still win.
  bool exhaustive_search = false;

  /// Set here, it brings the engine's rules for a running sequence. Set in a body, it also brings
  /// the engine's defaults, keys and clamps.
  Dialect dialect = Dialect::none;

  DrawMethod draw = DrawMethod::cdf;
  double top_h = 0;

  bool return_entropy = false;
  bool return_sampling_mask = false;
  std::vector<Token> logprob_token_ids;

  std::optional<std::int32_t> thinking_token_budget;
  std::vector<Token> reasoning_start_ids;
  std::vector<Token> reasoning_end_ids;

  // The object `repetition_detection` of a request body.
  std::int32_t repetition_min_pattern_size = 0;
  std::int32_t repetition_max_pattern_size = 0;  ///< 0 is off.
  std::int32_t repetition_min_count = 0;
  RepetitionAction repetition_action = RepetitionAction::stop;

  bool include_stop_str_in_output = false;
  std::vector<Token> hold_back_token_ids;  ///< Held back until `min_tokens`, but they end nothing.
  bool host_decides_end = false;           ///< Turns off every stop, `max_tokens` and loop ending.

  bool operator==(const Params&) const = default;
};

struct ParsedParams {
  Params params;
  /// One for each key that was not read, unless it is known to make no difference.
  std::vector<std::string> warnings;
  /// The keys that would change the output and are not applied. A host should act on these.
  std::vector<std::string> unsupported;
  /// One for each setting that another leaves without effect, as `Admission::warnings` will say.
  std::vector<std::string> idle;
};

/// Reads a request body as OpenAI, vLLM, llama-server and Aphrodite clients send it, and checks all
/// that needs no vocabulary. A `Parser` (parser.hpp) adds a host's defaults, caps and tokenizer.
Result<ParsedParams> parse_params(std::string_view json);

/// Checks ranges and token ids. Opening a request does this too.
Status validate(const Params& params, const Vocabulary& vocabulary);

}  // namespace tombola
