// SGLang 1.0: its OpenAI requests, and its own /generate, which nests them in sampling_params.

#include <array>

#include "protocol/dialects/common.hpp"

namespace tombola::json {
namespace {

void adjust(Reading& reading) {
  constexpr double least_temperature = 1e-6;
  constexpr std::int32_t generate_tokens = 128;
  Params& params = reading.params();
  if (params.temperature > 0 && params.temperature < least_temperature) params.temperature = 0;
  const bool is_completion = reading.body().request().contains("prompt");
  default_length(reading, is_completion ? openai_completion_tokens : generate_tokens);
}

constexpr auto keys = std::to_array<DialectKey>({
    {"sampling_seed"},
    {"max_new_tokens"},
    {"max_completion_tokens"},
    {"min_new_tokens"},
    {"top_logprobs"},
    {"top_logprobs_num"},
    {"return_logprob"},
    {"token_ids_logprob", "logprob_token_ids"},
    {"no_stop_trim", "include_stop_str_in_output"},
});

}  // namespace

// Top-k and top-p are joint: each looks at the whole row, and a token must pass both. That is the
// same as top-p first.
constinit const DialectTable sglang_table{
    .defaults = R"({"samplers": ["penalties", "dry", "temperature", "top_h", "top_n_sigma", "top_p",
                                 "top_k", "min_p", "typical_p", "top_a", "epsilon_cutoff",
                                 "eta_cutoff", "xtc"]})",
    .keys = keys,
    .lacks = local_samplers,
    .nested = "sampling_params",
    .extras = "custom_params",
    .adjust = adjust};

}  // namespace tombola::json
