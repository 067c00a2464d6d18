#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <sstream>

#include "bench/gpu/targets.hpp"
#include "bench/row_pool.hpp"
#include "bench/suite.hpp"
#include "bench/timing.hpp"
#include "bench/workloads.hpp"
#include "tests/support/catch.hpp"

using namespace tombola;
using namespace tombola::bench;

namespace {

/// Draws for a pool's rows in turn, from the best `keep` tokens of each.
std::vector<Token> draw_fairly(const RowPool& pool, std::size_t keep, double temperature) {
  std::mt19937 random(1);
  std::vector<Token> tokens(800);
  for (std::size_t row = 0; row < RowPool::size; ++row) {
    const std::vector<float> logits = widen(pool.row(row), pool.dtype());
    std::vector<Token> ids(logits.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::sort(ids.begin(), ids.end(), [&](Token a, Token b) { return logits[a] > logits[b]; });
    std::vector<double> weights(keep);
    for (std::size_t i = 0; i < keep; ++i) weights[i] = std::exp(logits[ids[i]] / temperature);
    std::discrete_distribution<std::size_t> rank(weights.begin(), weights.end());
    for (std::size_t i = row; i < tokens.size(); i += RowPool::size) tokens[i] = ids[rank(random)];
  }
  return tokens;
}

Cell timed(const CellKey& key, double ours_us) { return {.key = key, .ours_us = ours_us}; }

}  // namespace

TEST_CASE("a run prints the wanted cells, and a failure spoils only its own") {
  std::ostringstream out;
  Run run({.suite = "gpu", .json = true, .filter = {.batches = {1}}}, out);
  run.cell({.case_name = "dry", .batch = 8}, [](Cell&) { FAIL("this cell is filtered out"); });
  run.cell({"top_p"}, [](Cell& cell) {
    cell.ours_us = 1;
    require(false, "wrong token");
  });
  run.cell({"top_k"}, [](Cell& cell) {
    cell = {cell.key, 2, "other", 5, 1.5};
    cell.target = faster_than_peer(cell, 3);
  });
  CHECK(run.failures() == 1);
  CHECK(out.str() ==
        R"({"suite":"gpu","case":"top_p","logits":"confident","vocab":128256,"dtype":"f32",)"
        R"("batch":1,"ours_us":null,"peer":"","peer_us":null,"floor_us":null,)"
        R"("error":"wrong token"})"
        "\n"
        R"({"suite":"gpu","case":"top_k","logits":"confident","vocab":128256,"dtype":"f32",)"
        R"("batch":1,"ours_us":2.0,"peer":"other","peer_us":5.0,"floor_us":1.5,)"
        R"("target":"3x the peer's speed","met":false})"
        "\n");
}

TEST_CASE("contenders take turns, and warm-up does not count") {
  double turn = 0;
  const Contender next = [&] { return turn++; };
  // The turns go a b, b a, a b, b a.
  CHECK(interleaved_medians({next, next}, {.warm_up = 1, .timed = 3}) == std::vector<double>{4, 5});
  CHECK(quantile({4, 1, 2, 3}, 0.5) == 2.5);
  CHECK(quantile({4, 1, 2, 3}, 1) == 4);
}

TEST_CASE("narrow types round to nearest even") {
  const auto rounded = [](const std::vector<float>& values, DType dtype) {
    return widen(narrow(values, dtype), dtype);
  };
  CHECK(rounded({257, 259, -1.5}, DType::bf16) == std::vector<float>{256, 260, -1.5});
  CHECK(rounded({2049, 2051, -0x1p-24F, 1e6}, DType::f16) ==
        std::vector<float>{2048, 2052, -0x1p-24F, INFINITY});
}

TEST_CASE("rows and histories follow their laws") {
  std::vector<float> row = make_rows({Shape::confident, 10'000}, 1);
  CHECK_FALSE(std::is_sorted(row.rbegin(), row.rend()));
  std::sort(row.rbegin(), row.rend());
  CHECK(std::abs(row[999] - (20 - 1.8 * std::log(1000))) < 0.1);

  const std::vector<Token> history = zipf_history(100'000, 1000);
  CHECK(*std::max_element(history.begin(), history.end()) == 999);
  for (const Token token : {0, 1, 9}) {
    const double expected = 100'000 / 7.485 / (token + 1);  // The 1000th harmonic number.
    CHECK(std::abs(std::count(history.begin(), history.end(), token) / expected - 1) < 0.1);
  }
}

TEST_CASE("every case makes a valid request, with a seed for each row") {
  std::vector<std::string> cases = common_cases();
  cases.insert(cases.end(), rare_cases().begin(), rare_cases().end());
  cases.insert(cases.end(), {"mixed", "logprobs"});
  for (const std::string& name : cases) {
    CAPTURE(name);
    std::set<std::uint64_t> seeds;
    for (std::int32_t row = 0; row < 16; ++row) {
      const Params params = case_params(name, row);
      CHECK(validate(params, {.size = 1000}).ok());
      seeds.insert(params.seed.value());
    }
    CHECK(seeds.size() == 16);
  }
  CHECK_THROWS(case_params("top_q"));
}

TEST_CASE("a peer's draws must be fair and among the survivors") {
  RowPool pool({Shape::unsure, 2000}, GENERATE(DType::f32, DType::bf16));
  const std::vector<Token> best = draw_fairly(pool, 1, 1);
  const std::vector<Token> uncut = draw_fairly(pool, 2000, 0.8);
  const Params top_40{.temperature = 0.8, .top_k = 40};

  CHECK_NOTHROW(pool.check_draws(best, case_params("greedy")));
  CHECK_NOTHROW(pool.check_draws(uncut, case_params("temperature")));
  CHECK_NOTHROW(pool.check_draws(draw_fairly(pool, 40, 0.8), top_40));
  for (const char* name : {"greedy", "top_k", "top_p", "min_p"}) {
    CHECK_THROWS_WITH(pool.check_draws(uncut, case_params(name)),
                      Catch::Matchers::EndsWith("no survivor of its row"));
  }
  CHECK_THROWS(pool.check_draws(best, case_params("temperature")));
  CHECK_THROWS(pool.check_draws(draw_fairly(pool, 2000, 1), case_params("temperature")));
  CHECK_THROWS(pool.check_draws(std::vector<Token>{-1}, case_params("temperature")));
}

TEST_CASE("GPU targets compare with the right earlier cells") {
  const std::vector<Cell> earlier = {timed({"top_k"}, 8), timed({"top_p"}, 20),
                                     timed({.case_name = "top_k", .batch = 8}, 100)};
  const auto met = [&](const CellKey& key, double ours_us) {
    return gpu_target(timed(key, ours_us), earlier).value().met;
  };
  CHECK(met({"dry"}, 10));
  CHECK_FALSE(met({"dry"}, 10.1));
  CHECK(met({"mixed"}, 20));
  CHECK_FALSE(met({"mixed"}, 21));
  CHECK(met({"top_p", "flat"}, 60));
  CHECK_FALSE(met({"top_p", "confident", 32'000}, 16));
  CHECK_FALSE(gpu_target(timed({"dry", "unsure"}, 1), earlier));
  CHECK(is_slower_than_f32(timed({.case_name = "top_k", .dtype = "bf16"}, 9), earlier));
  CHECK_FALSE(is_slower_than_f32(timed({.case_name = "top_p", .dtype = "bf16"}, 9), earlier));
}
