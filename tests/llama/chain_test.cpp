// Our distributions against those of llama.cpp's own samplers. No model is needed.

#include <algorithm>
#include <limits>
#include <random>

#include "tests/llama/side_by_side.hpp"

namespace tombola::test {
namespace {

constexpr std::int32_t context_tokens = 256;
constexpr std::array vocabulary_sizes{7, 60, 300, 1500};
constexpr float ban = -std::numeric_limits<float>::infinity();

enum class Draw : std::uint8_t { plain, mirostat_1, mirostat_2, adaptive_p };

class Dice {
 public:
  explicit Dice(unsigned seed) : engine(seed) {}
  double real(double low, double high) { return std::uniform_real_distribution(low, high)(engine); }
  int integer(int low, int high) { return std::uniform_int_distribution(low, high)(engine); }
  bool chance(double probability) { return real(0, 1) < probability; }
  int window() { return chance(0.3) ? integer(-1, 0) : integer(1, 40); }

  std::mt19937 engine;
};

/// Histories draw on these few tokens, and rows favour them, so that the edits matter.
constexpr int common_tokens = 6;

void add_edits(Dice& dice, Params& params) {
  if (dice.chance(0.3)) params.logit_bias = {{dice.integer(1, 5), dice.chance(0.3) ? ban : 1.5F}};
  if (dice.chance(0.4)) params.repetition_penalty = dice.real(0.8, 1.6);
  if (dice.chance(0.3)) params.frequency_penalty = dice.real(-0.1, 0.3);
  if (dice.chance(0.3)) params.presence_penalty = dice.real(-0.5, 1);
  if (dice.chance(0.6)) params.repeat_last_n = dice.window();
  if (dice.chance(0.6)) return;
  params.dry_multiplier = dice.real(0.1, 1.5);
  params.dry_base = dice.real(1, 2);
  params.dry_allowed_length = dice.integer(1, 4);
  if (dice.chance(0.5)) params.dry_penalty_last_n = dice.window();
}

void add_stages(Dice& dice, Params& params, std::int32_t vocabulary_size) {
  if (dice.chance(0.2)) params.top_n_sigma = dice.real(0.5, 4);
  if (dice.chance(0.4)) params.top_k = dice.integer(1, std::min(vocabulary_size + 2, 200));
  if (dice.chance(0.3)) params.typical_p = dice.real(0.1, 0.99);
  if (dice.chance(0.4)) params.top_p = dice.real(0, 0.99);
  if (dice.chance(0.4)) params.min_p = dice.real(0, 0.4);
  if (dice.chance(0.3)) params.min_keep = dice.integer(1, 9);
  if (dice.chance(0.3)) {
    params.xtc_probability = 1;  // The two sides do not toss the same coin.
    params.xtc_threshold = dice.real(0.01, 0.6);
  }
  if (dice.chance(0.2)) {
    params.dynatemp_range = dice.real(0.05, 1) * std::max(params.temperature, 0.5);
    params.dynatemp_exponent = dice.real(0.5, 1.5);
  }
  if (dice.chance(0.3)) {
    using enum Stage;
    std::vector order{top_n_sigma, top_k, typical_p, top_p, min_p, xtc, temperature};
    std::ranges::shuffle(order, dice.engine);
    order.resize(dice.integer(4, 7));
    order.insert(order.begin(), {penalties, dry});
    params.samplers = order;
  }
}

Request random_request(Dice& dice, Draw draw, std::int32_t vocabulary_size) {
  Request request{{.seed = dice.engine(), .profile = Profile::llama_cpp}};
  Params& params = request.params;
  params.temperature = dice.chance(0.05) ? 0 : dice.real(0.4, 1.8);
  add_edits(dice, params);
  if (draw == Draw::mirostat_1 || draw == Draw::mirostat_2) {
    params.mirostat = draw == Draw::mirostat_1 ? 1 : 2;
    params.mirostat_tau = dice.real(0.5, 5);
    params.mirostat_eta = dice.real(0.05, 0.6);
  } else {
    add_stages(dice, params, vocabulary_size);
  }
  if (draw == Draw::adaptive_p) {
    params.adaptive_target = dice.real(0, 1);
    params.adaptive_decay = dice.real(0, 0.99);
  }
  request.prompt.resize(dice.integer(0, 80));
  const int kinds = dice.integer(3, common_tokens);
  for (Token& token : request.prompt) token = dice.integer(0, kinds - 1);
  return request;
}

std::vector<float> random_row(Dice& dice, std::int32_t size) {
  const double deviation = dice.real(0.5, 3);
  std::normal_distribution<double> normal(dice.real(-6, 6), deviation);
  std::vector<float> row(size);
  for (std::int32_t i = 0; i < size; ++i) {
    row[i] = static_cast<float>(normal(dice.engine) + (i < common_tokens ? 2 * deviation : 0));
  }
  return row;
}

std::ptrdiff_t kept(const std::vector<float>& probabilities) {
  return std::ranges::count_if(probabilities, [](float p) { return p > 0; });
}

enum class Verdict : std::uint8_t { agrees, differs, mirostat_overflow };

/// Every logit is moved by up to `nudge`.
Verdict run_chain(std::vector<Sampler>& samplers, Draw draw, unsigned seed, double nudge) {
  Dice dice(seed);
  Dice noise(~seed);
  const std::int32_t size = vocabulary_sizes[seed % samplers.size()];
  SideBySide pair(
      samplers[seed % samplers.size()], random_request(dice, draw, size),
      {.vocabulary_size = size, .context_tokens = context_tokens, .remove_banned = true});
  for (int step = 0; step < (draw == Draw::plain ? 3 : 8); ++step) {
    std::vector<float> row = random_row(dice, size);
    for (float& logit : row) logit += static_cast<float>(nudge * noise.real(-1, 1));
    if (pair.compare(row) > tolerance) {
      const bool overflow =
          draw == Draw::mirostat_1 && kept(pair.theirs) == 1 && kept(pair.ours) >= size - 1;
      return overflow ? Verdict::mirostat_overflow : Verdict::differs;
    }
    pair.follow_pick(row);
  }
  return Verdict::agrees;
}

TEST_CASE("random chains give llama.cpp's distributions") {
  const Draw draw = GENERATE(Draw::plain, Draw::mirostat_1, Draw::mirostat_2, Draw::adaptive_p);
  const unsigned chains = draw == Draw::plain ? 4000 : 1000;
  std::vector<Sampler> samplers;
  samplers.reserve(vocabulary_sizes.size());
  for (const std::int32_t size : vocabulary_sizes) samplers.push_back(make_sampler({.size = size}));

  unsigned at_a_boundary = 0;
  unsigned overflows = 0;
  for (unsigned seed = 0; seed < chains; ++seed) {
    CAPTURE(draw, seed);
    const Verdict verdict = run_chain(samplers, draw, seed, 0);
    if (verdict == Verdict::mirostat_overflow) ++overflows;
    if (verdict != Verdict::differs) continue;
    // Rounding may decide about a token at a cut. That goes away if the logits move a little.
    ++at_a_boundary;
    CHECK(run_chain(samplers, draw, seed, 0.01) == Verdict::agrees);
  }
  CAPTURE(draw, at_a_boundary, overflows);
  CHECK(at_a_boundary <= chains / 200);
  CHECK(overflows <= chains / 30);
}

/// Rank r has the logit -1.1 ln r.
std::vector<float> zipf_row(std::int32_t size) {
  std::vector<float> row(size);
  for (std::int32_t i = 0; i < size; ++i) row[i] = -1.1F * std::log(static_cast<float>(i + 1));
  return row;
}

TEST_CASE("the deliberate differences that docs/llama-cpp.md lists are real") {
  constexpr std::int32_t size = 50;
  Sampler sampler = make_sampler({.size = size});
  const std::vector<float> row = zipf_row(size);
  const auto distance = [&](Params params, bool remove_banned, std::vector<Token> prompt = {}) {
    params.profile = Profile::llama_cpp;
    SideBySide pair(sampler, {std::move(params), std::move(prompt)},
                    {.vocabulary_size = size,
                     .context_tokens = context_tokens,
                     .remove_banned = remove_banned});
    return pair.compare(row);
  };

  SECTION("banned tokens count in llama.cpp's statistics") {
    for (const Params& params : {
             Params{.typical_p = 0.3, .logit_bias = {{9, ban}}},
             Params{.dynatemp_range = 0.9, .top_n_sigma = 2},
             Params{.top_n_sigma = 2, .xtc_probability = 1, .min_keep = 10},
             Params{.mirostat = 1, .logit_bias = {{9, ban}}},
         }) {
      CHECK(distance(params, false) > 0.01);
      CHECK(distance(params, true) < tolerance);
    }
  }
  SECTION("our edits run before the stages, wherever they are listed") {
    Params params{.top_k = 2, .repetition_penalty = 9};
    params.samplers = {Stage::top_k, Stage::penalties};
    CHECK(distance(params, false, {1}) > 0.01);
    params.samplers = {Stage::penalties, Stage::top_k};
    CHECK(distance(params, false, {1}) < tolerance);
  }
  SECTION("mirostat 1 keeps every token when its k passes 32 bits") {
    SideBySide pair(sampler, {{.mirostat = 1, .mirostat_tau = 20}}, {size, context_tokens});
    pair.compare(row);
    CHECK(kept(pair.ours) == size);
#if defined(__x86_64__)  // Where llama.cpp's conversion to int gives the lowest value.
    CHECK(kept(pair.theirs) == 1);
#endif
  }
}

}  // namespace
}  // namespace tombola::test
