#include "tests/support/random_cases.hpp"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "kernels/stages/half.hpp"
#include "protocol/mask.hpp"

namespace tombola::testing {
namespace {

using kernels::infinity;

/// One at a time, since the order in which a compiler evaluates operands is its own affair.
double noise(Random& random) {
  const double first = random.real(-0.4, 0.4);
  return first + random.real(-0.4, 0.4);
}

std::int32_t log_uniform(Random& random, std::int32_t low, std::int32_t high) {
  const double power = random.real(kernels::portable_log2(low), kernels::portable_log2(high + 1));
  return std::clamp(static_cast<std::int32_t>(kernels::portable_exp2(power)), low, high);
}

template <class T>
void shuffle(Random& random, std::vector<T>& values) {
  for (std::size_t i = values.size(); i > 1; --i)
    std::swap(values[i - 1], values[random.bits() % i]);
}

float logit_at_rank(Random& random, Shape shape, std::int32_t rank) {
  const auto zipf = [&](double slope) {
    return static_cast<float>(noise(random) - slope * kernels::ln_2 * kernels::portable_log2(rank));
  };
  switch (shape) {
    case Shape::confident: return 20 + zipf(1.8);
    case Shape::flat: return static_cast<float>(random.real(-1, 1));
    case Shape::equal: return 1.5;
    case Shape::tied: return random.one_of({-3.F, -0.5F, -0.F, 0.F, rank < 50 ? 4.F : 0.25F});
    case Shape::holes:
      return rank > 1 && random.chance(0.7) ? random.one_of({-infinity, -1e9F}) : zipf(1);
    case Shape::wide: return rank < 6 ? zipf(1) : static_cast<float>(random.real(-1500, 0));
    case Shape::extreme:
      return random.one_of({rank < 4 ? infinity : 0.F, rank < 4 ? FLT_MAX : 1e-45F, -1e-40F,
                            FLT_MIN, 6e-8F, rank < 4 ? 3e30F : -1.F, -FLT_MAX, -infinity});
    default: return 5 + zipf(1.1);
  }
}

/// The best tokens and a few others. Edits of these are the ones that show.
std::vector<Token> notable_tokens(Random& random, const std::vector<float>& logits) {
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto size = static_cast<std::int32_t>(tokens.size());
  const std::int32_t best = std::min(size, random.one_of({3, 12, 150}));
  std::partial_sort(tokens.begin(), tokens.begin() + best, tokens.end(), [&](Token a, Token b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  tokens.resize(best);
  for (int i = 0; i < 3; ++i) tokens.push_back(random.integer(0, size - 1));
  return tokens;
}

void choose_stages(Random& random, std::int32_t size, bool extremes, Params& params) {
  const double often = random.one_of({0.1, 0.25, 0.5});
  const double seldom = often / 3;
  params.profile = random.one_of({Profile::vllm, Profile::vllm, Profile::llama_cpp, Profile::hf});
  if (random.chance(0.8)) params.temperature = random.real(0.2, 2);
  if (random.chance(0.15)) params.temperature = random.one_of({0., 0., 0.02, 5., 40.});
  if (extremes && random.chance(0.05)) params.temperature = random.one_of({1e-30, 1e-6, 1e6, 1e30});
  if (random.chance(seldom)) {
    params.dynatemp_range = random.real(0, 1);
    params.dynatemp_exponent = random.one_of({0.5, 1., 2.});
  }
  if (random.chance(often)) params.top_k = log_uniform(random, 1, size + 2);
  if (random.chance(often)) params.top_p = random.one_of({0.11, 0.53, 0.907, 0.951, 0.999, 0.});
  if (random.chance(often)) params.min_p = random.one_of({1e-6, 0.003, 0.05, 0.3, 1.});
  if (random.chance(seldom)) params.top_n_sigma = random.real(0.1, 6);
  if (random.chance(seldom)) params.typical_p = random.real(0.05, 0.99);
  if (random.chance(seldom)) params.top_a = random.real(0, 1);
  if (random.chance(seldom)) params.epsilon_cutoff = random.one_of({1e-5, 3e-4, 0.03});
  if (random.chance(seldom)) params.eta_cutoff = random.one_of({1e-5, 3e-4, 0.03});
  if (random.chance(seldom)) {
    params.xtc_probability = random.one_of({0.5, 1.});
    params.xtc_threshold = random.one_of({0., 1e-4, 0.01, 0.1, 0.6});
  }
  if (random.chance(often)) params.min_keep = log_uniform(random, 1, size + 2);
  if (random.chance(0.1)) {
    params.mirostat = random.integer(1, 2);
    params.mirostat_tau = random.real(1, 8);
    params.mirostat_eta = random.real(0.01, 0.5);
  } else if (random.chance(0.1)) {
    params.adaptive_target = random.real(0, 1);
    params.adaptive_decay = random.real(0, 0.99);
  }
  if (random.chance(0.15)) {
    std::vector<Stage> stages;
    for (int stage = 0; stage <= static_cast<int>(Stage::dry); ++stage) {
      if (random.chance(0.8)) stages.push_back(static_cast<Stage>(stage));
    }
    shuffle(random, stages);
    params.samplers = stages;
  }
  if (random.chance(0.3)) {
    params.logprobs = random.one_of({0, 1, 5, 20, 128});
    params.logprobs_mode = random.one_of({LogprobsMode::raw, LogprobsMode::processed});
  }
}

void choose_edits(Random& random, const std::vector<Token>& notable, Case& example) {
  const std::int32_t size = example.vocabulary.size;
  const auto pick = [&] { return notable[random.bits() % notable.size()]; };
  const auto any = [&] { return random.chance(0.7) ? pick() : random.integer(0, size - 1); };
  std::vector<Token> history;
  for (const std::size_t length = log_uniform(random, 1, 600); history.size() < length;) {
    if (history.empty() || random.chance(0.7)) {
      history.push_back(any());
      continue;
    }
    std::size_t from = random.bits() % history.size();
    for (int run = random.integer(1, 8); run > 0; --run) history.push_back(history[from++]);
  }
  const auto split = history.begin() + random.integer(0, static_cast<int>(history.size()));
  example.prompt.assign(history.begin(), split);
  example.output.assign(split, history.end());

  Params& params = example.params;
  if (random.chance(0.6)) params.repetition_penalty = random.one_of({1.1, 1.1, 2.5, 0.8});
  if (random.chance(0.4)) params.frequency_penalty = random.one_of({0.1, 0.1, 1.5, -0.05});
  if (random.chance(0.4)) params.presence_penalty = random.one_of({0.1, 0.7, 2., -0.4});
  if (random.chance(0.4)) params.repeat_last_n = random.one_of({-1, -1, 0, 1, 20});
  if (random.chance(0.4)) {
    params.dry_multiplier = random.real(0.1, 2);
    params.dry_base = random.one_of({1., 1.3, 1.75});
    params.dry_allowed_length = random.integer(1, 3);
    params.dry_penalty_last_n = random.one_of({-1, -1, 0, 30});
    if (random.chance(0.4)) params.dry_sequence_breaker_ids = {any(), any()};
  }
  for (int count = random.one_of({0, 0, 0, 1, 5}); count > 0; --count) {
    const TokenBias bias{any(), random.one_of({-infinity, -100.F, -1.F, 0.5F, 12.F})};
    if (std::ranges::count(params.logit_bias, bias.token, &TokenBias::token) == 0) {
      params.logit_bias.push_back(bias);
    }
  }
  if (random.chance(0.08)) {
    params.allowed_token_ids.emplace(log_uniform(random, 1, 3 * size));
    std::ranges::generate(*params.allowed_token_ids, any);
  }
  if (random.chance(0.1))
    params.bad_words_ids = {{pick()}, {history.back(), pick()}, {any(), any()}};
  if (random.chance(0.1)) params.no_repeat_ngram_size = random.integer(1, 4);
  if (random.chance(0.1)) {
    params.min_tokens = static_cast<std::int32_t>(example.output.size()) + random.integer(0, 2);
    params.stop_token_ids = {pick()};
    params.ignore_eos = random.chance(0.3);
    example.vocabulary.end_tokens = {pick()};
  }
}

void choose_mask(Random& random, Case& example) {
  // The bits past the vocabulary are random too.
  example.mask.resize(mask_words(example.vocabulary.size));
  const int sparseness = random.one_of({1, 1, 4, 9});
  for (std::int32_t& word : example.mask) {
    word = -1;
    for (int i = 0; i < sparseness; ++i) word &= static_cast<std::int32_t>(random.bits());
  }
}

void choose_task(Random& random, const std::vector<Token>& notable, Case& example) {
  example.token = notable[random.bits() % notable.size()];
  example.task =
      random.one_of({kernels::Task::verify, kernels::Task::verify, kernels::Task::score});
  if (example.task == kernels::Task::score) {
    example.params.logprobs = random.one_of({0, 3, 128});
  } else if (random.chance(0.7)) {
    example.draft.assign(example.logits.size(), 0.2F / static_cast<float>(example.logits.size()));
    for (const Token token : notable)
      example.draft[token] += 0.4F / static_cast<float>(notable.size());
    example.draft[example.token] += 0.4F;
  }
}

void choose_extras(Random& random, const std::vector<Token>& notable, const CaseOptions& options,
                   Case& example) {
  const auto pick = [&] { return notable[random.bits() % notable.size()]; };
  Params& params = example.params;
  if (random.chance(0.08)) params.top_h = random.real(0.05, 0.99);
  if (params.samplers && random.chance(0.8)) params.samplers->push_back(Stage::top_h);
  params.return_entropy = random.chance(0.3);
  if (params.min_tokens > 0) params.hold_back_token_ids = {pick()};
  if (const Token start = pick(), end = pick(); random.chance(0.1) && start != end &&
                                                example.mask.empty() &&
                                                std::ranges::count(example.output, start) == 0) {
    params.thinking_token_budget = random.integer(0, 10);
    params.reasoning_start_ids = {start};
    params.reasoning_end_ids = {end};
  }
  if (options.other_tasks && example.task == kernels::Task::draw && random.chance(0.05)) {
    example.task = kernels::Task::force;
    example.token = pick();
  }
  if (random.chance(0.4)) params.draw = DrawMethod::gumbel;
  if (!options.host_only) return;
  if (params.logprobs && random.chance(0.15)) params.logprobs = random.one_of({-1, 500});
}

}  // namespace

std::int32_t Random::integer(std::int32_t low, std::int32_t high) {
  return low + static_cast<std::int32_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
}

double Random::real(double low, double high) {
  return low + (high - low) * kernels::unit_interval(bits());
}

std::vector<float> random_logits(Random& random, Shape shape, std::int32_t size) {
  std::vector<float> logits(size);
  for (std::int32_t i = 0; i < size; ++i) logits[i] = logit_at_rank(random, shape, i + 1);
  if (shape == Shape::rising) {
    std::ranges::sort(logits);
  } else if (shape == Shape::falling) {
    std::ranges::sort(logits, std::greater<>());
  } else {
    shuffle(random, logits);
  }
  return logits;
}

Case plain_case(std::vector<float> logits, Params params) {
  Case example{.logits = std::move(logits), .params = std::move(params)};
  example.vocabulary.size = static_cast<std::int32_t>(example.logits.size());
  return example;
}

Case random_case(std::uint64_t seed, const CaseOptions& options) {
  Random random(seed);
  const std::int32_t size = log_uniform(random, options.min_vocabulary, options.max_vocabulary);
  const auto shape = static_cast<Shape>(
      random.integer(0, static_cast<int>(options.extremes ? Shape::extreme : Shape::wide)));
  Case example = plain_case(random_logits(random, shape, size));
  example.shape = shape;
  example.dtype =
      options.dtype.value_or(random.one_of({DType::f32, DType::f32, DType::f16, DType::bf16}));
  for (float& logit : example.logits) {
    std::uint32_t stored = 0;
    kernels::store_logit(&stored, example.dtype, 0, logit);
    logit = kernels::load_logit(&stored, example.dtype, 0);
  }

  example.params.seed = random.bits();
  choose_stages(random, size, options.extremes, example.params);
  if (random.chance(0.5)) {
    example.steering = {static_cast<float>(random.real(-1, 18)),
                        static_cast<float>(random.real(0, 1))};
  }
  const std::vector<Token> notable = notable_tokens(random, example.logits);
  if (random.chance(0.6)) choose_edits(random, notable, example);
  if (random.chance(0.12)) choose_mask(random, example);
  if (options.other_tasks && random.chance(0.2)) choose_task(random, notable, example);
  if (options.extremes && random.chance(0.02)) {
    example.logits[random.integer(0, size - 1)] = std::numeric_limits<float>::quiet_NaN();
  }
  choose_extras(random, notable, options, example);
  return example;
}

std::string describe(const Case& example) {
  const Params& params = example.params;
  std::ostringstream text;
  const auto add = [&](const char* name, auto value, double off = 0) {
    if (static_cast<double>(value) != off) text << ' ' << name << '=' << static_cast<double>(value);
  };
  text << "V=" << example.vocabulary.size;
  add("shape", example.shape, -1);
  add("dtype", example.dtype);
  add("task", example.task);
  add("profile", params.profile);
  add("temperature", params.temperature, 1);
  add("dynatemp_range", params.dynatemp_range);
  add("top_k", params.top_k);
  add("top_p", params.top_p, 1);
  add("min_p", params.min_p);
  add("top_n_sigma", params.top_n_sigma);
  add("typical_p", params.typical_p, 1);
  add("top_h", params.top_h);
  add("gumbel", params.draw);
  add("entropy", params.return_entropy);
  add("budget", params.thinking_token_budget.value_or(-1), -1);
  add("top_a", params.top_a);
  add("epsilon_cutoff", params.epsilon_cutoff);
  add("eta_cutoff", params.eta_cutoff);
  add("xtc_threshold", params.xtc_probability > 0 ? params.xtc_threshold : -1, -1);
  add("min_keep", params.min_keep);
  add("mirostat", params.mirostat);
  add("adaptive_target", params.adaptive_target, -1);
  add("samplers", params.samplers.has_value());
  add("logprobs", params.logprobs.value_or(-1), -1);
  add("processed", params.logprobs_mode);
  add("history", example.prompt.size() + example.output.size());
  add("mask", !example.mask.empty());
  add("draft", !example.draft.empty());
  return text.str();
}

Prepared::Prepared(const Case& example, std::size_t misalignment_bytes)
    : bytes(misalignment_bytes + example.logits.size() * size_in_bytes(example.dtype)),
      history(std::make_shared<kernels::Lexicon>(example.vocabulary),
              std::make_shared<Params>(example.params), example.prompt, example.output) {
  const std::int32_t size = example.vocabulary.size;
  for (Token token = 0; token < size; ++token) {
    kernels::store_logit(&bytes[misalignment_bytes], example.dtype, token, example.logits[token]);
  }
  row = {.logits = &bytes[misalignment_bytes],
         .dtype = example.dtype,
         .vocabulary_size = size,
         .mask = example.mask.empty() ? nullptr : example.mask.data(),
         .edits = &history.edits(),
         .rule = history.rule()};
  input.program = kernels::compile_program(example.params, size);
  input.random = kernels::RandomBits::make(example.params.seed.value_or(0),
                                           static_cast<std::int32_t>(example.output.size()), 0);
  input.steering = example.steering.value_or(input.program.initial_steering());
  input.task = example.task;
  input.token = example.token;
  input.draft = {example.draft.empty() ? nullptr : example.draft.data()};
}

}  // namespace tombola::testing
