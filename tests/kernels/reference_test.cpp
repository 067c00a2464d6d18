// The kernels against the float64 reference.

#include "tests/reference/reference.hpp"

#include <algorithm>
#include <cmath>

#include "tests/kernels/drawn.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

using reference::Candidate;
using reference::Outcome;

constexpr double max_total_variation = 1e-5;

reference::Step step_of(const Case& example, const Prepared& prepared) {
  reference::Step step{example.logits, example.params, example.prompt,
                       example.output, example.mask,   example.vocabulary.end_tokens};
  if (example.steering) {
    step.state = {example.steering->mirostat_mu, example.steering->adaptive_mean};
  }
  step.xtc_coin = std::ldexp(static_cast<double>(prepared.input.random.xtc_coin), -64);
  return step;
}

const Candidate& candidate_of(const Outcome& outcome, Token token) {
  const auto found = std::ranges::find(outcome.survivors, token, &Candidate::token);
  REQUIRE((found != outcome.survivors.end()));
  return *found;
}

auto near(double value) { return Approx(value).margin(2e-5).epsilon(1e-5); }

void check_distribution(const Drawn& drawn, const Outcome& outcome, DrawMethod method,
                        std::uint64_t bits) {
  const double best = std::ranges::max(outcome.survivors, {}, &Candidate::logprob).logprob;
  std::vector<double> logprobs(drawn.probabilities.size(), -HUGE_VAL);
  for (const Candidate& candidate : outcome.survivors)
    logprobs[candidate.token] = candidate.logprob;
  double variation = 0;
  double before = 0;
  int wrongly_kept = 0;
  int wrongly_dropped = 0;
  for (Token token = 0; token < std::ssize(logprobs); ++token) {
    const double probability = drawn.probabilities[token];
    variation += std::abs(probability - std::exp(logprobs[token])) / 2;
    if (token < drawn.result.token) before += std::exp(logprobs[token]);
    if (probability != 0 && std::isinf(logprobs[token])) ++wrongly_kept;
    // A weight has 40 bits, so a survivor far enough below the best rounds to nothing.
    if (probability == 0 && logprobs[token] - best > std::log(0x1p-36)) ++wrongly_dropped;
  }
  REQUIRE(wrongly_kept == 0);
  REQUIRE(wrongly_dropped == 0);
  REQUIRE(variation <= max_total_variation);
  if (method == DrawMethod::gumbel) {
    const reference::RaceOutcome race = reference::gumbel_draw(outcome, bits);
    if (!race.is_close) REQUIRE(drawn.result.token == race.winner);
    return;
  }
  const double point = std::ldexp(static_cast<double>(bits), -64);
  REQUIRE(point >= before - max_total_variation);
  REQUIRE(point <= before + std::exp(logprobs[drawn.result.token]) + max_total_variation);
}

void check_ranked_report(const Drawn& drawn, const Outcome& outcome, std::size_t top_count) {
  REQUIRE(drawn.top.size() == std::min(top_count, outcome.survivors.size()));
  for (std::size_t i = 0; i < drawn.top.size(); ++i) {
    REQUIRE(drawn.top[i].token == outcome.survivors[i].token);
    REQUIRE(drawn.top[i].logprob == near(outcome.survivors[i].logprob));
  }
}

void check_raw_report(const Drawn& drawn, const Case& example) {
  const Outcome raw = reference::raw_distribution(example.logits);
  if (!raw.on_boundary) check_ranked_report(drawn, raw, *example.params.logprobs);
  const float logit = example.logits[drawn.result.token];
  REQUIRE(drawn.result.logprob == near(raw.survivors[0].logprob + logit - raw.survivors[0].logit));
  int rank = 1;
  for (Token token = 0; token < std::ssize(example.logits); ++token) {
    const float other = example.logits[token];
    if (other > logit || (other == logit && token < drawn.result.token)) ++rank;
  }
  REQUIRE(drawn.result.rank == rank);
}

/// Adaptive-p gives many tokens nearly one probability, so their order is a matter of rounding.
void check_reweighted_report(const Drawn& drawn, Outcome outcome, std::size_t top_count) {
  std::ranges::stable_sort(outcome.survivors, std::greater<>(), &Candidate::logprob);
  REQUIRE(drawn.top.size() == std::min(top_count, outcome.survivors.size()));
  for (std::size_t i = 0; i < drawn.top.size(); ++i) {
    REQUIRE(drawn.top[i].logprob == near(outcome.survivors[i].logprob));
    REQUIRE(drawn.top[i].logprob == near(candidate_of(outcome, drawn.top[i].token).logprob));
  }
  REQUIRE(drawn.result.logprob == near(outcome.survivors.at(drawn.result.rank - 1).logprob));
}

void check_outputs(const Drawn& drawn, const Outcome& outcome, const Case& example) {
  double entropy = 0;
  std::vector<Token> kept;
  std::vector<double> logprobs(example.logits.size(), -HUGE_VAL);
  for (const Candidate& candidate : outcome.survivors) {
    entropy -= std::exp(candidate.logprob) * candidate.logprob;
    kept.push_back(candidate.token);
    logprobs[candidate.token] = candidate.logprob;
  }
  std::ranges::sort(kept);
  REQUIRE(drawn.result.entropy == near(entropy));
  REQUIRE((TokenSet{drawn.mask, true}.ids() == kept));
  REQUIRE(drawn.processed_logprob == near(logprobs[drawn.result.token]));
  if (example.params.logprobs_mode == LogprobsMode::raw) {
    const Candidate best = reference::raw_distribution(example.logits).survivors.at(0);
    for (const Token token : drawn.named) {
      logprobs[token] = best.logprob + example.logits[token] - best.logit;
    }
  }
  for (std::size_t i = 0; i < drawn.named.size(); ++i) {
    const double wanted = logprobs[drawn.named[i]];
    REQUIRE((std::isinf(wanted) ? drawn.named_logprobs[i] == wanted
                                : drawn.named_logprobs[i] == near(wanted)));
  }
}

/// Returns false if the case lies on a rounding boundary.
bool check_case(kernels::CpuBackend& backend, const Case& example) {
  INFO(describe(example));
  const Params& params = example.params;
  REQUIRE(validate(params, example.vocabulary).message.empty());
  const Prepared prepared(example);
  const reference::Step step = step_of(example, prepared);
  const Outcome outcome = reference::final_distribution(step);
  const Drawn drawn = draw(backend, prepared);
  REQUIRE(drawn.result.code == outcome.code);
  if (outcome.on_boundary) return false;
  if (outcome.code != Code::ok) return true;
  check_distribution(drawn, outcome, params.draw, prepared.input.random.draw);
  if (params.return_entropy) check_outputs(drawn, outcome, example);

  const Candidate& picked = candidate_of(outcome, drawn.result.token);
  const reference::State state = reference::state_after(step, picked);
  REQUIRE(drawn.result.steering.mirostat_mu == near(state.mirostat_mu));
  if (params.mirostat == 0)
    REQUIRE(drawn.result.steering.adaptive_mean == near(state.adaptive_mean));

  if (!params.logprobs) return true;
  if (params.logprobs_mode == LogprobsMode::raw) {
    if (std::isinf(example.logits[drawn.result.token])) return true;  // A forced end marker.
    check_raw_report(drawn, example);
    return true;
  }
  REQUIRE(drawn.result.logprob == near(picked.logprob));
  if (params.adaptive_target >= 0) {
    check_reweighted_report(drawn, outcome, *params.logprobs);
  } else {
    check_ranked_report(drawn, outcome, *params.logprobs);
    REQUIRE(drawn.result.rank == &picked - outcome.survivors.data() + 1);
  }
  return true;
}

/// Returns the share of the cases that could be compared.
double check_cases(std::uint64_t count, std::int32_t min_vocabulary, std::int32_t max_vocabulary) {
  kernels::CpuBackend backend;
  double compared = 0;
  for (std::uint64_t seed = 0; seed < case_count(count); ++seed) {
    CAPTURE(seed);
    const CaseOptions options{min_vocabulary, max_vocabulary, {}, false, false, true};
    compared += check_case(backend, random_case(seed, options)) ? 1 : 0;
  }
  return compared / static_cast<double>(case_count(count));
}

}  // namespace

TEST_CASE("random requests match float64 on short rows") {
  CHECK(check_cases(4000, 1, 2000) > 0.97);
}

TEST_CASE("random requests match float64 on long rows") {
  CHECK(check_cases(80, 2000, 150'000) > 0.8);
}

TEST_CASE("dynamic temperature matches float64 on a peaked row, whatever the exponent") {
  kernels::CpuBackend backend;
  const float lead = GENERATE(12.F, 20.F, 26.F, 32.F);
  const std::int32_t size = GENERATE(2, 300, 151'936);
  Random random(1);
  std::vector<float> logits(size);
  for (float& logit : logits) logit = static_cast<float>(random.real(-2, 2));
  logits[size / 2] = lead;
  for (const auto& [range, exponent] : {std::pair{1., 0.5}, {1., 0.1}, {2.5, 0.02}}) {
    CAPTURE(lead, size);
    CHECK(check_case(backend, plain_case(logits, {.temperature = 2.5,
                                                  .dynatemp_range = range,
                                                  .dynatemp_exponent = exponent})));
  }
}

TEST_CASE("a scored token gets its raw logprob and rank, whatever the request") {
  kernels::CpuBackend backend;
  for (std::uint64_t seed = 0; seed < case_count(200); ++seed) {
    Case example = random_case(seed, {.max_vocabulary = 5000, .extremes = false});
    example.task = kernels::Task::score;
    example.params.logprobs = 5;
    example.token = Random(seed).integer(0, example.vocabulary.size - 1);
    if (std::isinf(example.logits[example.token])) continue;
    INFO(seed << ": " << describe(example));
    const Drawn drawn = draw(backend, Prepared(example));
    REQUIRE(drawn.result.token == example.token);
    check_raw_report(drawn, example);
  }
}

TEST_CASE("editing in place writes the reference's row") {
  for (std::uint64_t seed = 0; seed < case_count(400); ++seed) {
    Case example =
        random_case(seed, {.max_vocabulary = 1500, .dtype = DType::f32, .extremes = false});
    INFO(seed << ": " << describe(example));
    const Prepared prepared(example);
    const std::vector<float> expected = reference::edited_logits(step_of(example, prepared));
    kernels::CpuBackend::edit_in_place(prepared.row);
    const auto* edited = static_cast<const float*>(prepared.row.logits);
    const auto wrong = std::ranges::mismatch(
        expected, std::span(edited, expected.size()),
        [](float a, float b) { return a == b || (std::isfinite(a) && b == near(a)); });
    REQUIRE(wrong.in1 - expected.begin() == std::ssize(expected));
  }
}

}  // namespace tombola::testing
