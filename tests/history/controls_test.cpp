// The thinking budget, loop detection, and who decides the end.

#include <random>

#include "tests/history/fixture.hpp"
#include "tests/support/catch.hpp"

namespace tombola::test {
namespace {

using kernels::History;
using Ids = std::vector<Token>;

const Vocabulary vocabulary = vocabulary_of({"a", "b", "c", "d", "e", "f"}, {5});

Params thinking(std::int32_t budget, Ids start = {2}, Ids end = {3, 1}) {
  return {.thinking_token_budget = budget,
          .reasoning_start_ids = std::move(start),
          .reasoning_end_ids = std::move(end)};
}

/// The only token that the edits leave, or `wish` if they leave it.
Token pick(const History& history, Token wish) {
  const auto allows = [&](Token token) {
    return history.rule().apply(1, history.edits().get(token)) > -FLT_MAX;
  };
  for (Token token = 0; !allows(wish) && token < vocabulary.size; ++token) {
    if (allows(token)) return token;
  }
  return wish;
}

/// The output of a model that wants these tokens.
Ids output_of(const Params& params, Ids prompt, const Ids& wishes) {
  History history = make_history(vocabulary, params, std::move(prompt));
  for (const Token wish : wishes) {
    if (history.append(pick(history, wish)).finish != Finish::none) break;
    history.plan();
  }
  return {history.output().begin(), history.output().end()};
}

TEST_CASE("a thought that reaches its budget is closed") {
  CHECK(output_of(thinking(3), {1, 2}, Ids(6)) == Ids{0, 0, 0, 3, 1, 0});
  CHECK(output_of(thinking(2), {2, 1, 0, 0, 0}, Ids(3)) == Ids{3, 1, 0});
  CHECK(output_of(thinking(0), {}, {0, 2, 0, 0, 0, 2, 0}) == Ids{0, 2, 3, 1, 0, 2, 3});
  // Closed in the prompt, closed by the model, and never opened.
  CHECK(output_of(thinking(1), {2, 0, 0, 3, 1}, Ids(3)) == Ids(3));
  CHECK(output_of(thinking(3), {2}, {3, 1, 0, 0, 0}) == Ids{3, 1, 0, 0, 0});
  CHECK(output_of(thinking(1), {0, 0}, Ids(3)) == Ids(3));
  // The latest start marker counts.
  CHECK(output_of(thinking(2), {2, 0, 0, 0, 2}, {0, 2, 0, 0, 0}) == Ids{0, 2, 0, 0, 3});
  // The model has begun the end marker.
  CHECK(output_of(thinking(2), {2}, {0, 3, 0, 0}) == Ids{0, 3, 1, 0});
  // A start marker that spans the prompt's end, and markers that share tokens.
  CHECK(output_of(thinking(0, {2, 4}, {4, 3}), {2}, {4, 0, 0, 0}) == Ids{4, 4, 3, 0});
  CHECK(output_of(thinking(1, {2}, {3, 2, 1}), {2}, Ids(5)) == Ids{0, 3, 2, 1, 0});
  CHECK(output_of(thinking(1, {2}, {2}), {2}, Ids(4)) == Ids{0, 2, 0, 0});
}

TEST_CASE("the end marker is forced over every other edit") {
  Params params = thinking(0, {2}, {3, 5});
  params.logit_bias = {{3, -kernels::infinity}};
  params.allowed_token_ids = {{0}};
  params.min_tokens = 9;
  params.no_repeat_ngram_size = 1;
  CHECK(output_of(params, {3, 2}, Ids(3)) == Ids{3, 5});
}

Params detecting(std::int32_t least, std::int32_t most, std::int32_t count) {
  return {.repetition_min_pattern_size = least,
          .repetition_max_pattern_size = most,
          .repetition_min_count = count};
}

bool ends_in_copies(std::span<const Token> output, const Params& params) {
  const std::ptrdiff_t count = params.repetition_min_count;
  for (std::ptrdiff_t size = std::max(params.repetition_min_pattern_size, 1);
       size <= params.repetition_max_pattern_size && size * count <= std::ssize(output); ++size) {
    if (std::equal(output.end() - size * count, output.end() - size,
                   output.end() - size * (count - 1))) {
      return true;
    }
  }
  return false;
}

TEST_CASE("a loop ends the sequence exactly when its definition says, across roll-backs") {
  std::mt19937 random(1);
  const auto below = [&](std::uint32_t bound) {
    return static_cast<std::int32_t>(random() % bound);
  };
  std::int32_t loops = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const std::int32_t least = below(4);
    const Params params = detecting(least, least + 1 + below(4), 2 + below(3));
    History history = make_history(vocabulary, params, {0, 0, 0, 1, 0, 1});
    for (int step = 0; step < 100; ++step) {
      const bool loops_here = history.append(below(2)).finish == Finish::repetition;
      REQUIRE(loops_here == ends_in_copies(history.output(), params));
      loops += loops_here ? 1 : 0;
      if (loops_here || below(10) == 0) history.roll_back(1 + below(4));
    }
  }
  CHECK(loops > 1000);
}

TEST_CASE("a loop ends a thought if asked to, and waits for min_tokens") {
  Params params = detecting(0, 2, 3);
  params.min_tokens = 5;
  CHECK(output_of(params, {}, Ids(9)) == Ids(5));
  params.min_tokens = 0;
  params.repetition_action = RepetitionAction::end_reasoning;
  params.reasoning_start_ids = {2};
  params.reasoning_end_ids = {3, 1};
  CHECK(output_of(params, {2}, Ids(20)) == Ids{0, 0, 0, 3, 1, 0, 0, 0});
}

TEST_CASE("roll-backs, forks and resumes leave the controls as the tokens alone make them") {
  std::mt19937 random(2);
  std::int32_t forced = 0;
  for (std::int32_t trial = 0; trial < 100; ++trial) {
    Params params = thinking(trial % 7);
    params.repetition_max_pattern_size = trial % 3;
    params.repetition_min_count = 2;
    params.repetition_action = RepetitionAction::end_reasoning;
    History history = make_history(vocabulary, params, {2, 0});
    for (int step = 0; step < 60; ++step) {
      history.append(pick(history, static_cast<Token>(random() % 4)));
      if (random() % 4 == 0) history.roll_back(static_cast<std::int32_t>(random() % 4));
      if (random() % 8 == 0) history = History(history);
      history.plan();
      const History fresh = make_history(vocabulary, params, {2, 0},
                                         {history.output().begin(), history.output().end()});
      REQUIRE(history.forced_token() == fresh.forced_token());
      REQUIRE(pick(history, 4) == fresh.forced_token().value_or(4));
      forced += fresh.forced_token() ? 1 : 0;
    }
  }
  CHECK(forced > 500);
}

TEST_CASE("the stop that matched is told, and a stop string can be kept") {
  Params params{.stop_token_ids = {4}, .stop_sequences = {{3, 3}}, .stop = {"cb", "ab"}};
  const auto reason_after = [&](const Ids& output) {
    return make_history(vocabulary, params, {}, output).stop_reason();
  };
  CHECK(reason_after({0, 4}) == StopReason(4));
  CHECK(reason_after({5}) == StopReason(5));
  CHECK(reason_after({3, 3}) == StopReason(Ids{3, 3}));
  CHECK(reason_after({0, 1}) == StopReason("ab"));
  CHECK(reason_after({0, 0}) == StopReason());

  params.include_stop_str_in_output = true;
  History history = make_history(vocabulary_of({"xa", "by", "c", "d", "e"}), params);
  std::string text = history.append(0).text;
  text += history.append(1).text;
  CHECK(text == "xab");
}

TEST_CASE("a host that decides the end can still hold tokens back") {
  Params params = detecting(1, 1, 2);
  params.max_tokens = 3;
  params.min_tokens = 2;
  params.stop = {"aa"};
  params.stop_sequences = {{0, 5}};
  params.hold_back_token_ids = {4};
  params.host_decides_end = true;
  CHECK(output_of(params, {}, {4, 5, 5, 4, 0, 0}) == Ids{0, 0, 5, 4, 0, 0});
  CHECK(output_of({.min_tokens = 1, .hold_back_token_ids = {4}}, {}, {4, 4, 5, 0}) == Ids{0, 4, 5});
}

}  // namespace
}  // namespace tombola::test
