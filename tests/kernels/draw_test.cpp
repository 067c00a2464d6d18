// The random bits, and what is drawn with them.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/stages/half.hpp"
#include "tests/kernels/drawn.hpp"
#include "tests/kernels/literal_row.hpp"
#include "tests/reference/reference.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

using kernels::CpuBackend;
using kernels::infinity;
using kernels::RandomBits;
using kernels::Task;

constexpr std::uint64_t all_ones = ~std::uint64_t{0};

std::vector<double> expected_probabilities(const Case& example) {
  std::vector<double> probabilities(example.logits.size());
  for (const auto& candidate :
       reference::final_distribution({example.logits, example.params}).survivors) {
    probabilities[candidate.token] = std::exp(candidate.logprob);
  }
  return probabilities;
}

/// How many standard deviations the chi-square statistic lies from its mean. Rare tokens are
/// pooled.
double chi_square_score(const std::vector<int>& counts, const std::vector<double>& probabilities) {
  const double draws = std::reduce(counts.begin(), counts.end());
  double statistic = 0;
  double freedom = -1;
  double seen = 0;
  double expected = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (probabilities[i] == 0 && counts[i] != 0) return HUGE_VAL;
    seen += counts[i];
    expected += probabilities[i] * draws;
    if (expected < 20) continue;
    statistic += (seen - expected) * (seen - expected) / expected;
    ++freedom;
    seen = expected = 0;
  }
  // Wilson and Hilferty: the cube root of a chi-square variable is nearly normal.
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(statistic / freedom) - 1 + variance) / std::sqrt(variance);
}

std::vector<float> probabilities_of(std::vector<float> logits, Params params = {}) {
  CpuBackend backend;
  const Drawn drawn = draw(backend, Prepared(plain_case(std::move(logits), std::move(params))));
  REQUIRE(drawn.result.code == Code::ok);
  return drawn.probabilities;
}

}  // namespace

TEST_CASE("Philox gives its authors' known answers") {
  const auto words = [](kernels::PhiloxWords counter, std::uint64_t key) {
    const auto [w0, w1, w2, w3] = kernels::philox(counter, key);
    return std::vector{w0, w1, w2, w3};
  };
  using Words = std::vector<std::uint32_t>;
  CHECK(words({0, 0, 0, 0}, 0) == Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
  CHECK(words({~0U, ~0U, ~0U, ~0U}, all_ones) ==
        Words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD});
  CHECK(words({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822) ==
        Words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1});
  CHECK(RandomBits::make(0, 0, 0).draw == 0xE169C58D6627E8D5);
  const RandomBits second_attempt = RandomBits::make(0, 0, 0, false, 1);
  CHECK(second_attempt.draw != RandomBits::make(0, 0, 0).draw);
  CHECK(second_attempt.xtc_coin == RandomBits::make(0, 0, 0).xtc_coin);
}

TEST_CASE("draws pass a chi-square test") {
  Random random(5);
  const auto check = [&](Shape shape, std::int32_t size, const Params& params) {
    const Case example = plain_case(random_logits(random, shape, size), params);
    INFO(describe(example));
    Prepared prepared(example);
    CpuBackend backend;
    std::vector<int> counts(size);
    for (int i = 0; i < 30'000; ++i) {
      prepared.input.random = RandomBits::make(i % 3, i / 30, i / 3 % 10);
      ++counts[backend.draw(prepared.row, prepared.input, nullptr).token];
    }
    CHECK(std::abs(chi_square_score(counts, expected_probabilities(example))) < 4);

    Case warmer = example;
    warmer.params.temperature *= 1.3;
    CHECK(chi_square_score(counts, expected_probabilities(warmer)) > 4);
  };
  check(Shape::unsure, 1300, {.temperature = 0.9});
  check(Shape::unsure, 1300, {.top_k = 50, .top_p = 0.9});
  check(Shape::flat, 2100, {.temperature = 0.5, .top_k = 1700});
  check(Shape::unsure, 1300, {.temperature = 0.9, .draw = DrawMethod::gumbel});
  check(Shape::unsure, 1300, {.top_k = 50, .top_p = 0.9, .draw = DrawMethod::gumbel});
  check(Shape::flat, 2100, {.temperature = 0.5, .top_k = 1700, .draw = DrawMethod::gumbel});
}

TEST_CASE("rejection sampling gives the target distribution") {
  const std::vector<double> target{0.1, 0.45, 0.45};
  const Case draft_model = plain_case({std::log(0.6F), std::log(0.35F), std::log(0.05F)});
  Case example = plain_case({std::log(0.1F), std::log(0.45F), std::log(0.45F)},
                            {.draw = GENERATE(DrawMethod::cdf, DrawMethod::gumbel)});
  example.task = Task::verify;
  example.draft = probabilities_of(draft_model.logits);
  Prepared proposer(draft_model);
  Prepared verifier(example);
  CpuBackend backend;
  std::vector<int> counts(3);
  double accepted = 0;
  constexpr int draws = 50'000;
  for (int position = 0; position < draws; ++position) {
    proposer.input.random = RandomBits::make(7, position, 0, true);
    verifier.input.random = RandomBits::make(7, position, 0);
    verifier.input.token = backend.draw(proposer.row, proposer.input, nullptr).token;
    const kernels::DrawResult result = backend.draw(verifier.row, verifier.input, nullptr);
    ++counts[result.token];
    accepted += result.accepted ? 1 : 0;
  }
  CHECK(chi_square_score(counts, target) < 4);
  CHECK(accepted / draws == Approx(0.1 + 0.35 + 0.05).margin(0.01));
}

TEST_CASE("a draft that either side gives no chance is never accepted") {
  Case example = plain_case({3, 2, 1}, {.top_k = 2});
  example.task = Task::verify;
  example.draft = {0, 0.5, 0.5};
  CpuBackend backend;
  for (const Token token : {0, 2}) {
    example.token = token;
    Prepared prepared(example);
    for (const std::uint64_t bits : {std::uint64_t{0}, all_ones}) {
      prepared.input.random = {bits, bits, bits, bits};
      const kernels::DrawResult result = backend.draw(prepared.row, prepared.input, nullptr);
      CHECK_FALSE(result.accepted);
      CHECK(result.token == 0);
    }
  }
}

TEST_CASE("the least and the greatest random bits draw a survivor") {
  CpuBackend backend;
  for (std::uint64_t seed = 0; seed < case_count(1500); ++seed) {
    const Case example = random_case(seed, {.max_vocabulary = 4000, .host_only = true});
    if (example.task == Task::score || example.task == Task::force) continue;
    INFO(seed << ": " << describe(example));
    Prepared prepared(example);
    for (const std::uint64_t bits : {std::uint64_t{0}, all_ones}) {
      prepared.input.random = {bits, bits, bits, bits};
      const Drawn drawn = draw(backend, prepared);
      if (drawn.result.code != Code::ok) continue;
      if (drawn.probabilities.at(drawn.result.token) == 0) {
        // An uncut row is weighed by blocks, where weights that round to 0 can add up to 1.
        const kernels::Program& program = prepared.input.program;
        REQUIRE(std::ranges::all_of(
            std::span(program.stages).first(program.stage_count),
            [](Stage stage) { return stage == Stage::temperature || stage == Stage::xtc; }));
        LiteralRow row(prepared.row);
        const float best = value_of(row.open({}));
        REQUIRE(row.logit(drawn.result.token) >= best - 1024);
      }
      REQUIRE(std::reduce(drawn.probabilities.begin(), drawn.probabilities.end(), 0.) ==
              Approx(1).margin(1e-5));
      REQUIRE(std::isfinite(drawn.result.steering.mirostat_mu));
      REQUIRE(std::isfinite(drawn.result.steering.adaptive_mean));
      REQUIRE(std::isfinite(drawn.result.logprob));
      REQUIRE(
          std::ranges::all_of(drawn.top, [](auto entry) { return std::isfinite(entry.logprob); }));
    }
  }
}

TEST_CASE("extreme logits and temperatures give the limiting distributions") {
  using Floats = std::vector<float>;
  CHECK(probabilities_of({infinity, 0, FLT_MAX, -infinity}) == Floats{0.5, 0, 0.5, 0});
  CHECK(probabilities_of({-FLT_MAX, -infinity, -FLT_MAX}) == Floats{0.5, 0, 0.5});
  CHECK(probabilities_of({FLT_MAX, -FLT_MAX}, {.temperature = 1e30}) == Floats{1, 0});
  CHECK(probabilities_of({0, -1000, -1e9, -infinity}, {.temperature = 1e30}) ==
        Floats{0.5, 0.5, 0, 0});
  CHECK(probabilities_of({1, 1.0000001, 1.0000001}, {.temperature = 1e-30}) == Floats{0, 0.5, 0.5});
  CHECK(probabilities_of({0, 1e-45, -1e-45}, {.temperature = 0}) == Floats{0, 1, 0});
  CHECK(probabilities_of({-1, -0.F, 0.F}, {.temperature = 0}) == Floats{0, 1, 0});
  CHECK(probabilities_of({3e38, 3e38}, {.logit_bias = {{1, 3e38}}}) == Floats{0, 1});
}

TEST_CASE("a NaN fails the row even where it is masked, and only within the vocabulary") {
  for (const kernels::Isa isa : kernels::supported_isas()) {
    CpuBackend backend(isa);
    for (const Token token : {0, 255, 256, 700, 999}) {
      for (const bool masked : {false, true}) {
        CAPTURE(name(isa), token, masked);
        Case example = plain_case(std::vector<float>(1000, -infinity), {.temperature = 0});
        example.logits[1] = infinity;
        example.logits[token] = std::nanf("");
        if (masked) example.mask.assign(32, 2);
        Prepared prepared(example);
        CHECK(draw(backend, prepared).result.code == Code::bad_logits);
        if (token == 0) continue;
        prepared.row.vocabulary_size = token;
        CHECK(draw(backend, prepared).result.token == 1);
      }
    }
  }
}

TEST_CASE("editing a 16-bit row in place keeps NaNs, and finite logits finite") {
  Case example = plain_case({-60000, std::nanf(""), 1, 2}, {.logit_bias = {{0, -60000}, {2, 0.5}}});
  example.dtype = DType::f16;
  example.mask = {0b0101};
  const Prepared prepared(example);
  CpuBackend::edit_in_place(prepared.row);
  const auto logit = [&](Token token) {
    return kernels::load_logit(prepared.row.logits, DType::f16, token);
  };
  CHECK(logit(0) == -65504);
  CHECK(std::isnan(logit(1)));
  CHECK(logit(2) == 1.5);
  CHECK(logit(3) == -infinity);
}

}  // namespace tombola::testing
