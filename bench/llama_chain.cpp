#include "bench/llama_chain.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "bench/llama_versions.hpp"

namespace tombola::bench {
namespace {

std::uint32_t seed_of(const Params& params) {
  return static_cast<std::uint32_t>(params.seed.value_or(0));
}

llama_sampler* make_bias(const Params& params, std::int32_t vocabulary_size) {
  std::vector<llama_logit_bias> biases;
  biases.reserve(params.logit_bias.size());
  for (const auto& [token, bias] : params.logit_bias) biases.push_back({token, bias});
  return llama_sampler_init_logit_bias(vocabulary_size, std::ssize(biases), biases.data());
}

llama_sampler* make_dry(const Params& params, const LlamaChainOptions& options) {
  const auto texts =
      params.dry_sequence_breakers.value_or(std::vector<std::string>{"\n", ":", "\"", "*"});
  std::vector<const char*> breakers;
  if (options.vocabulary != nullptr) {
    for (const std::string& text : texts) breakers.push_back(text.c_str());
  }
  return stock_dry(options.vocabulary, options.context_tokens, params, breakers);
}

llama_sampler* make_stage(Stage stage, const Params& params, const LlamaChainOptions& options) {
  const std::int32_t window = params.repeat_last_n.value_or(64);
  switch (stage) {
    case Stage::penalties:
      return stock_penalties(options.vocabulary_size, window < 0 ? options.context_tokens : window,
                             params);
    case Stage::dry: return make_dry(params, options);
    case Stage::top_n_sigma: return llama_sampler_init_top_n_sigma(params.top_n_sigma);
    case Stage::top_k: return llama_sampler_init_top_k(params.top_k);
    case Stage::typical_p: return llama_sampler_init_typical(params.typical_p, params.min_keep);
    case Stage::top_p: return llama_sampler_init_top_p(params.top_p, params.min_keep);
    case Stage::min_p: return llama_sampler_init_min_p(params.min_p, params.min_keep);
    case Stage::xtc:
      return llama_sampler_init_xtc(params.xtc_probability, params.xtc_threshold, params.min_keep,
                                    seed_of(params));
    case Stage::temperature:
      return llama_sampler_init_temp_ext(params.temperature, params.dynatemp_range,
                                         params.dynatemp_exponent);
    default: throw std::invalid_argument("samplers: names a stage that llama.cpp does not have");
  }
}

llama_sampler* make_draw(const Params& params, std::int32_t vocabulary_size) {
  const std::uint32_t seed = seed_of(params);
  if (params.mirostat == 1) {
    return llama_sampler_init_mirostat(vocabulary_size, seed, params.mirostat_tau,
                                       params.mirostat_eta, 100);
  }
  if (params.mirostat == 2) {
    return llama_sampler_init_mirostat_v2(seed, params.mirostat_tau, params.mirostat_eta);
  }
  if (params.adaptive_target >= 0) {
    return llama_sampler_init_adaptive_p(params.adaptive_target, params.adaptive_decay, seed);
  }
  return llama_sampler_init_dist(seed);
}

llama_sampler* make_remover() {
  static llama_sampler_i remover{.apply = [](llama_sampler*, llama_token_data_array* array) {
    const auto banned = [](const llama_token_data& entry) { return std::isinf(entry.logit); };
    array->size = std::remove_if(array->data, array->data + array->size, banned) - array->data;
  }};
  return llama_sampler_init(&remover, nullptr);
}

std::vector<Stage> order_of(const Params& params) {
  using enum Stage;
  if (params.mirostat != 0) return {penalties, dry, temperature};
  return params.samplers.value_or(
      std::vector{penalties, dry, top_n_sigma, top_k, typical_p, top_p, min_p, xtc, temperature});
}

}  // namespace

LlamaChain::LlamaChain(const Params& params, const LlamaChainOptions& options)
    : chain_(llama_sampler_chain_init({.no_perf = true})), candidates_(options.vocabulary_size) {
  llama_sampler_chain_add(chain_.get(), make_bias(params, options.vocabulary_size));
  for (const Stage stage : order_of(params)) {
    llama_sampler_chain_add(chain_.get(), make_stage(stage, params, options));
    if (options.remove_banned) llama_sampler_chain_add(chain_.get(), make_remover());
  }
  llama_sampler_chain_add(chain_.get(), options.greedy_sampler
                                            ? llama_sampler_init_greedy()
                                            : make_draw(params, options.vocabulary_size));
}

Token LlamaChain::pick(const float* row) {
  const auto size = static_cast<Token>(candidates_.size());
  for (Token token = 0; token < size; ++token) candidates_[token] = {token, row[token], 0};
  array_ = {.data = candidates_.data(), .size = candidates_.size(), .selected = -1};
  llama_sampler_apply(chain_.get(), &array_);
  return array_.data[array_.selected].id;
}

}  // namespace tombola::bench
