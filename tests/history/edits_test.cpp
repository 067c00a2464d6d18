#include <map>
#include <random>
#include <set>

#include "protocol/request_checks.hpp"
#include "tests/history/fixture.hpp"
#include "tests/history/naive_edits.hpp"
#include "tests/support/catch.hpp"

namespace tombola::test {
namespace {

using kernels::History;

/// A few ids, in several words and blocks of the table.
const std::vector<Token> alphabet{0, 1, 63, 64, 255, 256, 300, 599};

Vocabulary small_vocabulary(bool with_text) {
  Vocabulary vocabulary{.size = 600, .end_tokens = {64}};
  if (!with_text) return vocabulary;
  vocabulary.text.resize(vocabulary.size, "?");
  const std::vector<std::string> text{"a", "b", "", "ab", "c\n", "bc", ":", "ca"};
  for (std::size_t i = 0; i < text.size(); ++i) vocabulary.text[alphabet[i]] = text[i];
  return vocabulary;
}

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed), letters_(1 + below(8)) {}

  std::int32_t below(std::size_t bound) { return static_cast<std::int32_t>(random_() % bound); }
  bool one_in(std::size_t chances) { return below(chances) == 0; }
  Token token() { return alphabet[below(letters_)]; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  /// Mostly a copy of the token one period back, so that long and overlapping matches are common.
  Token next(const std::vector<Token>& tokens) {
    if (one_in(12)) period_ = 1 + below(7);
    return period_ <= tokens.size() && !one_in(8) ? tokens[tokens.size() - period_] : token();
  }

  std::vector<Token> tokens(std::int32_t count) {
    std::vector<Token> tokens;
    while (std::ssize(tokens) < count) tokens.push_back(next(tokens));
    return tokens;
  }

 private:
  std::mt19937 random_;
  std::int32_t letters_;
  std::size_t period_ = 3;
};

Params random_params(Dice& dice, bool with_text) {
  Params params;
  if (dice.one_in(4)) params.profile = Profile::llama_cpp;
  if (dice.one_in(10)) params.samplers = {{dice.pick({Stage::dry, Stage::penalties})}};
  if (dice.one_in(2)) params.repetition_penalty = dice.pick({0.5, 1.25});
  if (dice.one_in(3)) params.frequency_penalty = dice.pick({-0.25, 0.125});
  if (dice.one_in(3)) params.presence_penalty = dice.pick({-0.125, -1.0, 0.5});
  if (dice.one_in(2)) params.repeat_last_n = dice.pick({-1, 0, 1, 2, 7, 1 << 30});
  if (!dice.one_in(4)) params.dry_multiplier = 0.75;
  params.dry_base = dice.pick({1.0, 1.125, 1.75, 100.0});
  params.dry_allowed_length = 1 + dice.below(6);
  params.dry_penalty_last_n = dice.pick({-1, -1, -1, 0, 1, 3, 8, 21, 1 << 30});
  if (dice.one_in(3)) params.dry_sequence_breaker_ids = dice.tokens(dice.below(2));
  if (with_text && dice.one_in(2)) {
    params.dry_sequence_breakers = {
        {dice.pick({"bab", "aab", "c"}), dice.pick({"bbbb", "ba", ":"})}};
    // Many, which share their ends or are the ends of each other.
    for (std::int32_t more = dice.pick({0, 0, 4, 12}); more > 0; --more) {
      std::string& breaker = params.dry_sequence_breakers->emplace_back(3 + dice.below(5), 'a');
      for (char& letter : breaker) letter = dice.pick({'a', 'b', 'b', 'c'});
    }
  }
  if (dice.one_in(4)) params.no_repeat_ngram_size = 1 + dice.below(9);
  while (dice.one_in(3)) params.bad_words_ids.push_back(dice.tokens(1 + dice.below(4)));
  while (dice.one_in(4)) {
    params.logit_bias.push_back({dice.token(), dice.pick({-kernels::infinity, -1.5F, 4.F})});
  }
  if (dice.one_in(8)) params.allowed_token_ids = dice.tokens(6);
  if (dice.one_in(4)) params.min_tokens = dice.below(12);
  if (dice.one_in(2)) params.stop_token_ids = {dice.token()};
  params.ignore_eos = dice.one_in(2);
  return params;
}

/// Empty if the history's edits are those of the definitions.
std::string difference(const History& history, const Vocabulary& vocabulary, const Params& params) {
  const NaiveEdits naive(vocabulary, params, history.prompt(), history.output());
  for (const Token token : alphabet) {
    for (const float logit : {2.F, -3.F}) {
      const double wanted = naive.apply(token, logit);
      const float got = history.rule().apply(logit, history.edits().get(token));
      const bool agrees = std::isinf(wanted)
                              ? got == wanted
                              : std::abs(got - wanted) <= 1e-5 * (1 + std::abs(wanted));
      if (agrees && (got <= logit || history.rule().may_raise)) continue;
      return "token " + std::to_string(token) + " is " + std::to_string(got) + ", not " +
             std::to_string(wanted);
    }
  }
  return {};
}

bool same_edits(const History& a, const History& b) {
  return a.edits().size() == b.edits().size() && std::ranges::all_of(alphabet, [&](Token token) {
           return a.edits().get(token) == b.edits().get(token);
         });
}

void append_some(History& history, Dice& dice, std::int32_t count) {
  std::vector<Token> tokens(history.prompt().begin(), history.prompt().end());
  tokens.insert(tokens.end(), history.output().begin(), history.output().end());
  for (; count > 0; --count) {
    tokens.push_back(dice.next(tokens));
    history.append(tokens.back());
  }
}

TEST_CASE("edits follow their definitions through appends, roll backs, forks and resumes") {
  for (std::uint32_t seed = 0; seed < 1200; ++seed) {
    Dice dice(seed);
    const bool with_text = dice.one_in(2);
    const Vocabulary vocabulary = small_vocabulary(with_text);
    const Params params = random_params(dice, with_text);
    REQUIRE(validate(params, vocabulary).ok());
    const std::vector<Token> prompt = dice.tokens(dice.pick({0, 1, 3, 20, 70}));
    History history = make_history(vocabulary, params, prompt);
    for (std::int32_t turn = 0; turn < (seed % 16 == 0 ? 200 : 40); ++turn) {
      CAPTURE(seed, turn);
      REQUIRE(history.plan_cost_ns() == 0);
      REQUIRE(difference(history, vocabulary, params).empty());
      if (dice.one_in(15)) {
        const std::vector<Token> output(history.output().begin(), history.output().end());
        REQUIRE(same_edits(history, make_history(vocabulary, params, prompt, output)));
      }
      if (dice.one_in(15)) {
        History fork = history;
        append_some(history, dice, 3);
        history.plan();
        history = std::move(fork);
      }
      const History before = history;
      append_some(history, dice, dice.pick({0, 1, 1, 1, 1, 1, 1, 2, 5}));
      if (dice.one_in(6)) history.roll_back(dice.below(6));
      if (dice.one_in(12)) append_some(history, dice, 1 + dice.below(3));
      const bool claims_current = history.plan_cost_ns() == 0;
      history.plan();
      if (claims_current) REQUIRE(same_edits(history, before));
    }
  }
}

TEST_CASE("only edits that can raise a logit say so") {
  const auto may_raise = [](const Params& params) {
    return make_history({.size = 4}, params).rule().may_raise;
  };
  CHECK_FALSE(may_raise({.logit_bias = {{1, -2}}, .repetition_penalty = 2, .dry_multiplier = 1}));
  CHECK_FALSE(may_raise({.frequency_penalty = 1, .presence_penalty = -1}));
  CHECK_FALSE(may_raise({.repetition_penalty = 0.5, .repeat_last_n = 0}));
  CHECK(may_raise({.frequency_penalty = -0.001, .presence_penalty = 1}));
}

TEST_CASE("prompt ids outside the vocabulary keep their place, and match nothing") {
  const Vocabulary vocabulary = vocabulary_of({"a", "b", "c", "d"});
  const auto edits_after = [&](const Params& params, std::vector<Token> prompt) {
    return make_history(vocabulary, params, std::move(prompt)).edits();
  };
  CHECK(edits_after({.repetition_penalty = 2}, {0, -1, 4, INT32_MIN}).size() == 1);
  CHECK(edits_after({.frequency_penalty = 1, .repeat_last_n = 3}, {0, 1, -1, 900}).size() == 1);
  CHECK(edits_after({.frequency_penalty = 1, .repeat_last_n = 2}, {0, -7, -7}).empty());
  CHECK(edits_after({.no_repeat_ngram_size = 2}, {0, -1, 0}).empty());
  CHECK(edits_after({.no_repeat_ngram_size = 2}, {9, 1, 9}).empty());
  const Params dry{.dry_multiplier = 1, .dry_base = 2, .dry_sequence_breakers = {{"da"}}};
  CHECK(edits_after(dry, {-1, 0, 1, 2, 3, -1, 0, 1}).get(2).dry == 1);
  CHECK(edits_after(dry, {0, 1, -1, 0, 1}).empty());
}

}  // namespace
}  // namespace tombola::test
