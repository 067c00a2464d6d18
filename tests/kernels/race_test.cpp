// The gumbel draw: its variates at their end points, its far tail, and its stability.

#include "kernels/stages/race.hpp"

#include <cmath>

#include "kernels/cpu/race_runner.hpp"
#include "tests/kernels/drawn.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

using kernels::CpuBackend;
using kernels::Race;
using kernels::RaceLevel;
using kernels::RandomBits;

TEST_CASE("an exponential variate is accurate from one end of its range to the other") {
  Random random(1);
  std::vector<std::uint32_t> words{0, 1, (1U << 30) - 1, 1U << 30, 1U << 31, ~0U - 1, ~0U};
  for (int i = 0; i < 20'000; ++i) {
    const auto word = static_cast<std::uint32_t>(random.bits()) >> random.integer(0, 31);
    words.push_back(i % 2 == 0 ? word : ~word);
  }
  double worst = 0;
  for (const std::uint32_t word : words) {
    const double exact = -std::log1p(-std::ldexp(word + 0.5, -32));
    worst = std::max(worst, std::abs(kernels::exponential_variate(word, 0.5) / exact - 1));
  }
  CHECK(worst < 5e-7);
  CHECK(kernels::exponential_variate(0, 0x1p-33F) == 0x1p-65F);
}

TEST_CASE("with all random bits 0 or 1, the larger amount wins and an amount of 0 never does") {
  constexpr std::uint64_t largest_mass = std::uint64_t{1} << 48;
  const Race race{.bits = 1};
  for (const std::uint32_t word : {0U, ~0U}) {
    CHECK(race.key(0, 0, word) == kernels::no_key);
    CHECK(race.key(1, 0, word) > kernels::no_key);
    CHECK(race.key(2, 0, word) > race.key(1, 0, word));
    CHECK(std::isfinite(kernels::value_of(race.key(largest_mass, 0, word))));
    CHECK(Race::may_reach(kernels::value_of(race.key(1, 0, word)), 1, word));
  }
  CHECK(std::isfinite(largest_mass / kernels::exponential_variate(0, 0x1p-33F)));
  // The least weight there is can still win.
  CHECK(Race::may_reach(kernels::value_of(race.key(kernels::full_weight, 1, ~0U)), 1, 0));
}

TEST_CASE("an entrant a hundred thousand times less likely wins as often as it should") {
  constexpr std::int32_t unlikely = 255;
  constexpr std::uint64_t amount = kernels::full_weight / 100'000;
  constexpr std::int32_t races = 100'000;
  double wins = 0;
  for (std::int32_t i = 0; i < races; ++i) {
    kernels::RaceRunner runner(RandomBits::make(3, i, 0).draw, RaceLevel::token);
    for (std::int32_t id = 0; id <= unlikely; ++id) {
      runner.enter(id == 0 ? kernels::full_weight : amount, id);
    }
    wins += kernels::token_of(runner.winner()) != 0 ? 1 : 0;
  }
  const double expected = races * unlikely / (100'000.0 + unlikely);
  CHECK(std::abs(wins - expected) < 4 * std::sqrt(expected));
}

TEST_CASE("the far tail of a row is drawn in proportion to its mass") {
  // Each of these tokens has a probability of 1e-7, about the step of a 24-bit uniform.
  std::vector<float> logits(32'000, std::log(1e-7F));
  logits[12'345] = 0;
  const Case example = plain_case(logits, {.draw = DrawMethod::gumbel});
  Prepared prepared(example);
  CpuBackend backend;
  constexpr std::int32_t draws = 40'000;
  double in_tail = 0;
  for (std::int32_t i = 0; i < draws; ++i) {
    prepared.input.random = RandomBits::make(4, i, 0);
    in_tail += backend.draw(prepared.row, prepared.input, nullptr).token != 12'345 ? 1 : 0;
  }
  const double expected = draws * 0.0032 / 1.0032;
  CHECK(std::abs(in_tail - expected) < 4 * std::sqrt(expected));
}

TEST_CASE("noise in the logits changes far fewer gumbel draws than cdf draws") {
  Random random(2);
  const std::vector<float> logits = random_logits(random, Shape::unsure, 20'000);
  std::vector<float> noisy = logits;
  for (float& logit : noisy) logit += static_cast<float>(random.real(-0.06, 0.06));
  const auto changed_share = [&](const Params& params) {
    const Case calm_case = plain_case(logits, params);
    const Case noisy_case = plain_case(noisy, params);
    Prepared calm(calm_case);
    Prepared moved(noisy_case);
    CpuBackend backend;
    constexpr std::int32_t draws = 3000;
    double changed = 0;
    for (std::int32_t i = 0; i < draws; ++i) {
      calm.input.random = moved.input.random = RandomBits::make(5, i, 0);
      const Token token = backend.draw(calm.row, calm.input, nullptr).token;
      changed += backend.draw(moved.row, moved.input, nullptr).token != token ? 1 : 0;
    }
    return changed / draws;
  };
  for (const double top_p : {1.0, 0.95}) {
    CAPTURE(top_p);
    CHECK(changed_share({.top_p = top_p, .draw = DrawMethod::gumbel}) < 0.05);
    CHECK(changed_share({.top_p = top_p}) > 0.15);
  }
}

TEST_CASE("a cut that spares the winner does not change it") {
  Random random(6);
  const std::vector<float> logits = random_logits(random, Shape::confident, 5000);
  const Case whole_case = plain_case(logits, {.draw = DrawMethod::gumbel});
  const Case cut_case = plain_case(logits, {.top_k = 4999, .draw = DrawMethod::gumbel});
  Prepared whole(whole_case);
  Prepared cut(cut_case);
  CpuBackend backend;
  for (std::int32_t i = 0; i < 500; ++i) {
    whole.input.random = cut.input.random = RandomBits::make(7, i, 0);
    const Token token = backend.draw(whole.row, whole.input, nullptr).token;
    REQUIRE(backend.draw(cut.row, cut.input, nullptr).token == token);
  }
}

}  // namespace
}  // namespace tombola::testing
