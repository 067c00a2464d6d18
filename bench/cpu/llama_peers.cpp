#include <cmath>
#include <memory>

#include "bench/cpu/peers.hpp"
#include "bench/llama_chain.hpp"

namespace tombola::bench {
namespace {

/// Room for the tokens that a benchmark adds to the prompt.
constexpr std::int32_t max_steps = 1024;

Peer make_peer(const std::string& route, const Params& params, std::span<const Token> prompt,
               std::int32_t vocabulary_size) {
  const auto context_tokens = static_cast<std::int32_t>(prompt.size()) + max_steps;
  const bool greedy = params.samplers->empty();
  const auto chain =
      std::make_shared<LlamaChain>(params, LlamaChainOptions{.vocabulary_size = vocabulary_size,
                                                             .context_tokens = context_tokens,
                                                             .greedy_sampler = greedy});
  for (const Token token : prompt) chain->accept(token);
  return {route, [chain](const float* row) { chain->accept(chain->pick(row)); },
          [chain, greedy] {
            if (greedy) return std::vector{1.F};
            std::vector<float> probabilities;
            for (const llama_token_data& survivor : chain->survivors()) {
              probabilities.push_back(survivor.p);
            }
            return probabilities;
          }};
}

}  // namespace

Peers make_peers(const Request& request, std::int32_t vocabulary_size) {
  using enum Stage;
  Params params = request.params;
  if (params.top_a > 0 || params.epsilon_cutoff > 0 || params.eta_cutoff > 0) {
    return {.why_none = "llama.cpp has no such stage"};
  }
  if (params.logprobs) return {.why_none = "llama.cpp's chain gives no logprobs"};

  Peers peers;
  const auto add = [&](const std::string& route, const std::vector<Stage>& order) {
    params.samplers = order;
    peers.routes.push_back(make_peer(route, params, request.prompt, vocabulary_size));
  };
  if (params.temperature == 0) {
    add("greedy sampler", {});
    params.top_k = 1;
    add("top_k 1", {top_k});
    return peers;
  }
  add("temperature first",
      {penalties, dry, temperature, top_n_sigma, min_p, top_k, top_p, typical_p, xtc});
  if (params.top_k > 0 || params.min_p > 0) {
    // These two cuts commute with the temperature, which then has few candidates to divide.
    params.min_p = std::pow(params.min_p, params.temperature);
    add("cut first", {penalties, dry, min_p, top_k, temperature, top_p, xtc});
  }
  return peers;
}

}  // namespace tombola::bench
