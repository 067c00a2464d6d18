// transformers 5.27: the keys of GenerationConfig, as `generate` applies them.

#include <algorithm>
#include <array>
#include <limits>

#include "protocol/field_readers.hpp"
#include "protocol/reading.hpp"

namespace tombola::json {
namespace {

void read_suppressed(const Given& given, Reading& reading) {
  for (const Token id : tokens(given.value, given.key)) {
    reading.params().logit_bias.push_back({id, -std::numeric_limits<float>::infinity()});
  }
}

/// Pairs of a run of ids and its bias. We can bias one token, or ban the end of a longer run.
void read_sequence_bias(const Given& given, Reading& reading) {
  Params& params = reading.params();
  for (const Value& pair : list(given.value, given.key)) {
    if (!pair.is_array() || pair.size() != 2) refuse(given.key, "must hold [ids, bias] pairs");
    std::vector<Token> ids = tokens(pair[0], given.key);
    const float amount = bias(pair[1], given.key);
    if (ids.empty()) refuse(given.key, "has an empty entry");
    if (ids.size() == 1) {
      params.logit_bias.push_back({ids.front(), amount});
    } else if (amount == -std::numeric_limits<float>::infinity()) {
      params.bad_words_ids.push_back(std::move(ids));
    } else {
      reading.report_unsupported(given.key);
    }
  }
}

/// They replace the model's end tokens.
void read_end_tokens(const Given& given, Reading& reading) {
  Params& params = reading.params();
  if (params.ignore_eos) return;
  const Value ids = given.value.is_array() ? given.value : Value::array({given.value});
  for (const Token id : tokens(ids, given.key)) params.stop_token_ids.push_back(id);
  params.ignore_eos = true;
}

/// `max_length` and `min_length` count the prompt too.
std::int32_t less_prompt(Reading& reading, std::string_view key, std::int32_t length) {
  if (length <= 0) return length;
  const std::optional<std::size_t> prompt = reading.prompt_size();
  if (!prompt) refuse(key, "counts the prompt, whose size the host does not give");
  return length - static_cast<std::int32_t>(std::min<std::size_t>(*prompt, length));
}

void adjust(Reading& reading) {
  Params& params = reading.params();
  if (reading.source_of("max_tokens") == "max_length" && params.max_tokens) {
    params.max_tokens = less_prompt(reading, "max_length", *params.max_tokens);
  }
  if (reading.source_of("min_tokens") == "min_length") {
    params.min_tokens = less_prompt(reading, "min_length", params.min_tokens);
  }
  if (params.max_tokens >= 0) params.min_tokens = std::min(params.min_tokens, *params.max_tokens);
  if (reading.source_of("stop") == "stop_strings" &&
      reading.source_of("include_stop_str_in_output").empty()) {
    params.include_stop_str_in_output = true;
  }
  // It skips a cutoff that is not strictly between 0 and 1.
  for (double* cutoff : {&params.epsilon_cutoff, &params.eta_cutoff}) {
    if (*cutoff < 0 || *cutoff >= 1) *cutoff = 0;
  }
  if (params.min_keep > 1 && (params.epsilon_cutoff > 0 || params.eta_cutoff > 0)) {
    reading.report_unsupported("min_keep");  // Our two cutoffs keep one token at least, no more.
  }
}

constexpr auto keys = std::to_array<DialectKey>({
    {"max_new_tokens"},
    {"max_tokens"},
    {"max_length"},
    {"min_new_tokens"},
    {"min_tokens"},
    {"min_length", "min_tokens"},
    {"num_beams"},
    {"num_return_sequences"},
    {"do_sample"},
    {"stop_strings", "stop"},
    {"min_tokens_to_keep", "min_keep"},
    {.key = "suppress_tokens", .read = read_suppressed},
    {.key = "sequence_bias", .read = read_sequence_bias},
    {.key = "eos_token_id", .read = read_end_tokens},
});

constexpr auto clamps = std::to_array<Clamp>({
    {.parameter = "top_p", .high = 1},
    {.parameter = "typical_p", .high = 1},
    {"no_repeat_ngram_size", 0},
    {"min_tokens", 0},
});

}  // namespace

constinit const DialectTable transformers_table{
    .defaults = R"({"profile": "hf", "do_sample": false, "top_k": 50, "max_new_tokens": 20})",
    .keys = keys,
    .clamps = clamps,
    .adjust = adjust};

}  // namespace tombola::json
