#include <malloc.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "tests/history/fixture.hpp"
#include "tests/support/catch.hpp"
#include "tombola/limits.hpp"

namespace tombola::test {
namespace {

using kernels::History;

constexpr std::int32_t vocabulary_size = 128'256;

using Text = std::function<Token(std::int32_t position)>;

Token distinct(std::int32_t position) {
  return static_cast<Token>(std::int64_t{position} * 257 % vocabulary_size);
}

Text zipf() {
  return [random = std::mt19937(1)](std::int32_t) mutable {
    const double share = static_cast<double>(random()) * 0x1p-32;
    return distinct(static_cast<std::int32_t>(std::pow(vocabulary_size, share)));
  };
}

std::vector<Token> first(std::int32_t count, Text& text) {
  std::vector<Token> tokens(count);
  for (std::int32_t position = 0; position < count; ++position) tokens[position] = text(position);
  return tokens;
}

const Params everything{.repetition_penalty = 1.1,
                        .frequency_penalty = 0.1,
                        .dry_multiplier = 0.8,
                        .dry_allowed_length = 1,
                        .no_repeat_ngram_size = 2};

TEST_CASE("memory stays within 32 bytes for each token, plus a quarter of the vocabulary") {
  const std::map<std::string, Text> texts{{"zipf", zipf()},
                                          {"all distinct", distinct},
                                          {"looping", [](std::int32_t) { return 7; }},
                                          {"one token between distinct ones", [](std::int32_t at) {
                                             return at % 2 ? 7 : distinct(at);
                                           }}};
  for (auto [name, text] : texts) {
    for (const std::int32_t prompt_size : {0, 500, 16'385}) {
      History history =
          make_history({.size = vocabulary_size}, everything, first(prompt_size, text));
      for (std::int32_t size = prompt_size + 1; size < prompt_size + 40'000; ++size) {
        history.append(text(size - 1));
        if (size > prompt_size + 100 && size % 1031 > 2) continue;
        history.plan();
        CAPTURE(name, prompt_size, size);
        REQUIRE(history.memory_bytes() <= 32U * size + vocabulary_size / 4);
      }
    }
  }
}

// The sanitizers replace the allocator that `mallinfo2` reports on.
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_CASE("memory_bytes agrees with the allocator") {
  const auto allocated = [] {
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  Text text = distinct;
  const std::vector<Token> tokens = first(100'000, text);
  const double before = allocated();
  History history = make_history({.size = vocabulary_size}, everything, tokens);
  for (std::int32_t step = 0; step < 50'000; ++step) history.append(7);
  history.plan();
  CHECK(static_cast<double>(history.memory_bytes()) == Approx(allocated() - before).epsilon(0.1));
}
#endif

TEST_CASE("a sequence without history features never needs a plan, and holds only its tokens") {
  History history = make_history({.size = vocabulary_size, .end_tokens = {2}}, {.top_k = 40});
  for (Token token = 10; token < 110; ++token) {
    history.append(token);
    REQUIRE(history.plan_cost_ns() == 0);
  }
  history.roll_back(3);
  CHECK(history.plan_cost_ns() == 0);
  CHECK(history.edits().empty());
  CHECK(history.memory_bytes() < 2048);
}

TEST_CASE("a step on ordinary text visits a few positions, however long the history") {
  Text text = zipf();
  const Params params{.repetition_penalty = 1.1, .dry_multiplier = 0.8};
  History history = make_history({.size = vocabulary_size}, params, first(320'000, text));
  constexpr std::int64_t steps = 500;
  kernels::WorkMeter work;
  for (std::int64_t step = 0; step < steps; ++step) {
    history.append(text(0));
    history.plan(work);
  }
  CHECK(work.items() / steps < 320'000 / 500);
}

TEST_CASE("the estimate sees a long loop, even before its first match") {
  std::vector<Token> prompt(100'000, 7);
  prompt.push_back(8);
  History history = make_history({.size = 10}, {.dry_multiplier = 1}, prompt);
  history.append(7);
  const std::int64_t quiet = history.plan_cost_ns();
  history.plan();
  history.append(7);
  CHECK(quiet > 0);
  CHECK(history.plan_cost_ns() > 100 * quiet);
}

TEST_CASE("a loop is one match, however long it has run") {
  History history =
      make_history({.size = 10}, {.dry_multiplier = 1}, std::vector<Token>(100'000, 7));
  for (std::int32_t step = 0; step < 1000; ++step) {
    history.append(7);
    REQUIRE(history.plan_cost_ns() < 1000);
    history.plan();
  }
  CHECK(history.edits().get(7).dry == FLT_MAX);
}

TEST_CASE("a fork shares the prompt") {
  const History history = make_history({.size = 10}, everything, {1, 2, 3});
  CHECK(History(history).prompt().data() == history.prompt().data());
}

TEST_CASE("a sequence ends at the history limit") {
  History history = make_history({.size = 10}, {}, std::vector<Token>(limits::max_history - 2));
  CHECK(history.append(1).finish == Finish::none);
  CHECK(history.append(1).finish == Finish::length);
}

}  // namespace
}  // namespace tombola::test
