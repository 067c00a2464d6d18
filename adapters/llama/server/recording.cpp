#include "adapters/llama/server/recording.hpp"

#include <algorithm>

#include "adapters/llama/server/stock.hpp"

namespace tombola::llama::server {
namespace {

thread_local Recording* current = nullptr;

llama_sampler* noted(llama_sampler* sampler) {
  if (current != nullptr) current->made.push_back(sampler);
  return sampler;
}

template <class Set>
llama_sampler* stage(llama_sampler* sampler, Stage name, Set set) {
  return recorded(sampler, {.stage = name, .set = set});
}

template <class Set>
llama_sampler* draw(llama_sampler* sampler, std::uint32_t seed, Set set) {
  const auto set_with_seed = [=](Params& params) {
    if (seed != LLAMA_DEFAULT_SEED) params.seed = seed;
    set(params);
  };
  return recorded(sampler, {.kind = Link::Kind::draw, .set = set_with_seed});
}

llama_sampler* mirostat(llama_sampler* sampler, std::int32_t version, std::uint32_t seed, float tau,
                        float eta) {
  return draw(sampler, seed, [=](Params& params) {
    params.mirostat = version;
    params.mirostat_tau = tau;
    params.mirostat_eta = eta;
  });
}

/// The server gives all stages the same one.
void set_min_keep(Params& params, std::size_t min_keep) {
  params.min_keep = static_cast<std::int32_t>(std::min<std::size_t>(min_keep, INT32_MAX));
}

void set_temperature(Params& params, float temperature, float range, float exponent) {
  params.temperature = range > 0 ? temperature : std::max(temperature, 0.F);
  if (range <= 0) return;
  params.dynatemp_range = range;
  params.dynatemp_exponent = exponent;
}

}  // namespace

Recording::Recording() {
  learn_argument_order();
  current = this;
}

Recording::~Recording() { current = nullptr; }

const Link* Recording::link_of(const llama_sampler* sampler) const {
  const auto found = std::ranges::find(links, sampler, &Link::sampler);
  return found == links.end() ? nullptr : &*found;
}

bool Recording::has_samplers_outside(llama_sampler* chain) const {
  std::vector<const llama_sampler*> outside = made;
  std::erase(outside, chain);
  for (int i = 0; i < llama_sampler_chain_n(chain); ++i) {
    std::erase(outside, llama_sampler_chain_get(chain, i));
  }
  return !outside.empty();
}

bool is_recording() { return current != nullptr; }

llama_sampler* recorded(llama_sampler* sampler, Link link) {
  link.sampler = sampler;
  if (current != nullptr) current->links.push_back(std::move(link));
  return sampler;
}

}  // namespace tombola::llama::server

using namespace tombola;
using namespace tombola::llama::server;

// Every sampler is made through this. The compiler may have inlined it into libllama's own
// constructors, so those of grammars are watched as well.
llama_sampler* llama_sampler_init(llama_sampler_i* iface, llama_sampler_context_t ctx) {
  return noted(stock<llama_sampler_init>()(iface, ctx));
}

llama_sampler* llama_sampler_init_grammar(const llama_vocab* vocab, const char* grammar_str,
                                          const char* grammar_root) {
  return noted(stock<llama_sampler_init_grammar>()(vocab, grammar_str, grammar_root));
}

llama_sampler* llama_sampler_init_grammar_lazy_patterns(
    const llama_vocab* vocab, const char* grammar_str, const char* grammar_root,
    const char** trigger_patterns, std::size_t num_trigger_patterns,
    const llama_token* trigger_tokens, std::size_t num_trigger_tokens) {
  return noted(stock<llama_sampler_init_grammar_lazy_patterns>()(
      vocab, grammar_str, grammar_root, trigger_patterns, num_trigger_patterns, trigger_tokens,
      num_trigger_tokens));
}

llama_sampler* llama_sampler_init_logit_bias(std::int32_t n_vocab, std::int32_t n_logit_bias,
                                             const llama_logit_bias* logit_bias) {
  std::vector<TokenBias> biases;
  biases.reserve(std::max(n_logit_bias, 0));
  for (std::int32_t i = 0; i < n_logit_bias; ++i) {
    biases.push_back({logit_bias[i].token, logit_bias[i].bias});
  }
  return recorded(
      stock<llama_sampler_init_logit_bias>()(n_vocab, n_logit_bias, logit_bias),
      {.kind = Link::Kind::bias, .set = [biases](Params& params) { params.logit_bias = biases; }});
}

llama_sampler* llama_sampler_init_top_k(std::int32_t k) {
  return stage(stock<llama_sampler_init_top_k>()(k), Stage::top_k,
               [=](Params& params) { params.top_k = k; });
}

llama_sampler* llama_sampler_init_top_p(float p, std::size_t min_keep) {
  return stage(stock<llama_sampler_init_top_p>()(p, min_keep), Stage::top_p, [=](Params& params) {
    params.top_p = p;
    set_min_keep(params, min_keep);
  });
}

llama_sampler* llama_sampler_init_min_p(float p, std::size_t min_keep) {
  return stage(stock<llama_sampler_init_min_p>()(p, min_keep), Stage::min_p, [=](Params& params) {
    params.min_p = p;
    set_min_keep(params, min_keep);
  });
}

llama_sampler* llama_sampler_init_typical(float p, std::size_t min_keep) {
  return stage(stock<llama_sampler_init_typical>()(p, min_keep), Stage::typical_p,
               [=](Params& params) {
                 params.typical_p = p;
                 set_min_keep(params, min_keep);
               });
}

llama_sampler* llama_sampler_init_top_n_sigma(float n) {
  return stage(stock<llama_sampler_init_top_n_sigma>()(n), Stage::top_n_sigma,
               [=](Params& params) { params.top_n_sigma = n; });
}

llama_sampler* llama_sampler_init_xtc(float p, float t, std::size_t min_keep, std::uint32_t seed) {
  return stage(stock<llama_sampler_init_xtc>()(p, t, min_keep, seed), Stage::xtc,
               [=](Params& params) {
                 params.xtc_probability = p;
                 params.xtc_threshold = t;
                 set_min_keep(params, min_keep);
               });
}

llama_sampler* llama_sampler_init_temp(float t) {
  return stage(stock<llama_sampler_init_temp>()(t), Stage::temperature,
               [=](Params& params) { set_temperature(params, t, 0, 1); });
}

llama_sampler* llama_sampler_init_temp_ext(float t, float delta, float exponent) {
  return stage(stock<llama_sampler_init_temp_ext>()(t, delta, exponent), Stage::temperature,
               [=](Params& params) { set_temperature(params, t, delta, exponent); });
}

llama_sampler* llama_sampler_init_greedy() {
  return recorded(stock<llama_sampler_init_greedy>()(),
                  {.kind = Link::Kind::greedy, .set = [](Params&) {}});
}

llama_sampler* llama_sampler_init_dist(std::uint32_t seed) {
  return draw(stock<llama_sampler_init_dist>()(seed), seed, [](Params&) {});
}

llama_sampler* llama_sampler_init_mirostat(std::int32_t n_vocab, std::uint32_t seed, float tau,
                                           float eta, std::int32_t m) {
  llama_sampler* const sampler = stock<llama_sampler_init_mirostat>()(n_vocab, seed, tau, eta, m);
  constexpr std::int32_t tokens_in_our_estimate = 100;
  return m == tokens_in_our_estimate ? mirostat(sampler, 1, seed, tau, eta) : sampler;
}

llama_sampler* llama_sampler_init_mirostat_v2(std::uint32_t seed, float tau, float eta) {
  return mirostat(stock<llama_sampler_init_mirostat_v2>()(seed, tau, eta), 2, seed, tau, eta);
}

llama_sampler* llama_sampler_init_adaptive_p(float target, float decay, std::uint32_t seed) {
  return draw(stock<llama_sampler_init_adaptive_p>()(target, decay, seed), seed,
              [=](Params& params) {
                params.adaptive_target = target;
                params.adaptive_decay = std::clamp<double>(decay, 0, 0.99);
              });
}
