// What a history costs, counted in the items that its loops visit.

#include <map>
#include <random>

#include "protocol/failure.hpp"
#include "tests/history/fixture.hpp"
#include "tests/support/catch.hpp"

namespace tombola::test {
namespace {

using kernels::History;
using kernels::WorkMeter;

std::int64_t work_to_read(const Vocabulary& vocabulary, const Params& params,
                          std::vector<Token> prompt) {
  WorkMeter work;
  make_history(vocabulary, params, std::move(prompt), {}, &work);
  return work.items();
}

std::vector<Token> repeated(const std::vector<Token>& pattern, std::size_t count) {
  std::vector<Token> tokens(count);
  for (std::size_t i = 0; i < count; ++i) tokens[i] = pattern[i % pattern.size()];
  return tokens;
}

TEST_CASE("breakers that nearly match long tokens cost one pass over the prompt's text") {
  constexpr std::int64_t tokens = 32'000;
  constexpr std::int64_t token_bytes = 64;
  const Vocabulary vocabulary = vocabulary_of({std::string(token_bytes, '-')});
  std::vector<std::string> breakers;
  for (std::size_t dashes = 128; dashes < 256; ++dashes) {
    breakers.push_back("x" + std::string(dashes, '-'));
    breakers.push_back(std::string(dashes, '-') + "x");
  }
  const std::int64_t work =
      work_to_read(vocabulary, {.dry_multiplier = 1, .dry_sequence_breakers = breakers},
                   std::vector<Token>(tokens, 0));
  // The matcher takes at most two steps for a byte.
  CHECK(work > tokens * token_bytes);
  CHECK(work < 3 * tokens * token_bytes);
}

TEST_CASE("new breakers cost no pass over the vocabulary") {
  std::vector<std::string> breakers;
  breakers.reserve(256);
  for (int i = 0; i < 256; ++i) breakers.push_back("w" + std::to_string(i));
  const Vocabulary vocabulary = vocabulary_of(std::vector<std::string>(262'144, "word"));
  const Params params{.dry_multiplier = 1, .dry_sequence_breakers = breakers};
  CHECK(work_to_read(vocabulary, params, {1, 2, 3, 1, 2}) < 100);
}

TEST_CASE("a step in a loop with one odd token does not grow with the history") {
  const std::vector<std::vector<Token>> patterns{
      {5}, {5, 1}, {5, 1, 6, 1}, {5, 1, 5, 1, 5, 1, 5, 1, 5, 1, 5, 1, 2}};
  constexpr std::size_t size = 100'000;
  constexpr std::int32_t steps = 60;
  for (const std::vector<Token>& pattern : patterns) {
    for (const std::size_t odd_at : {size - 102, size / 2, std::size_t{300}}) {
      std::vector<Token> prompt = repeated(pattern, size);
      prompt[odd_at] = 9;
      History history = make_history(
          {.size = 10}, {.dry_multiplier = 1, .dry_base = 1, .dry_allowed_length = 1}, prompt);
      const auto work_of_steps = [&] {
        WorkMeter work;
        for (std::int32_t step = 0; step < steps; ++step) {
          history.append(pattern[history.size() % pattern.size()]);
          if (step % 5 == 4) history.roll_back(3);  // As a draft on a device does.
          history.plan(work);
        }
        return work.items();
      };
      CAPTURE(pattern, odd_at);
      CHECK(work_of_steps() < 8 * std::ssize(prompt));  // Each loop is read when it is found.
      CHECK(work_of_steps() / steps < 1000);
      CHECK(history.edits().get(pattern[history.size() % pattern.size()]).dry == 1);
    }
  }
}

/// Loops of loops, with a few odd tokens.
std::vector<Token> looping_text(std::mt19937& random, std::size_t size) {
  std::vector<Token> tokens;
  while (tokens.size() < size) {
    const std::size_t period = 1 + random() % (random() % 3 == 0 ? 150 : 6);
    for (std::size_t count = random() % (random() % 2 == 0 ? 6 : 60 * period); count > 0; --count) {
      tokens.push_back(period <= tokens.size() ? tokens[tokens.size() - period] : 0);
    }
    if (random() % 4 != 0) tokens.push_back(static_cast<Token>(random() % 4));
  }
  tokens.resize(size);
  return tokens;
}

/// The longest repeat that each token would continue, by the Z algorithm over the reversed window.
std::map<Token, std::int32_t> longest_repeats(std::span<const Token> window) {
  const std::vector<Token> text(window.rbegin(), window.rend());
  const auto size = static_cast<std::int32_t>(text.size());
  std::vector<std::int32_t> lengths(size);
  std::map<Token, std::int32_t> longest;
  for (std::int32_t i = 1, left = 0, right = 0; i < size; ++i) {
    std::int32_t& length = lengths[i];
    if (i < right) length = std::min(right - i, lengths[i - left]);
    while (i + length < size && text[length] == text[i + length]) ++length;
    if (i + length > right) std::tie(left, right) = std::pair(i, i + length);
    longest[text[i - 1]] = std::max(longest[text[i - 1]], length);
  }
  return longest;
}

TEST_CASE("leaving out the matches of loops changes no penalty") {
  constexpr double base = 1.01;
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const std::vector<Token> text = looping_text(random, 1200);
    const auto allowed = static_cast<std::int32_t>(1 + random() % 5);
    const auto window = static_cast<std::int32_t>(seed % 3 == 0 ? 50 + random() % 400 : 2000);
    std::vector<Token> tokens(text.begin(), text.begin() + 400 * static_cast<int>(random() % 3));
    History history = make_history({.size = 4},
                                   {.dry_multiplier = 1,
                                    .dry_base = base,
                                    .dry_allowed_length = allowed,
                                    .dry_penalty_last_n = window},
                                   tokens);
    while (tokens.size() < text.size()) {
      tokens.push_back(random() % 200 == 0 ? 3 : text[tokens.size()]);
      history.append(tokens.back());
      if (random() % 40 == 0) {
        history.roll_back(static_cast<std::int32_t>(random() % 30));
        tokens.resize(history.size());
      }
      if (random() % 10 == 0) continue;
      history.plan();
      auto longest =
          longest_repeats(std::span(tokens).last(std::min<std::size_t>(window, tokens.size())));
      for (Token token = 0; token < 4; ++token) {
        const std::int32_t excess = longest[token] - allowed;
        const double wanted = excess < 0 ? 0 : std::pow(base, excess);
        const float got = history.edits().get(token).dry;
        if (std::abs(got - wanted) <= 1e-4 * wanted) continue;
        FAIL("seed " << seed << ", size " << tokens.size() << ": " << got << ", not " << wanted);
      }
    }
  }
  SUCCEED();
}

TEST_CASE("a cancelled history stops reading within a few thousand items") {
  const std::map<std::string, Params> readers{
      {"seen tokens", {.repetition_penalty = 2}},
      {"counts", {.frequency_penalty = 1, .repeat_last_n = -1}},
      {"breakers", {.dry_multiplier = 1, .dry_sequence_breakers = {{"ax"}}}},
      {"the index", {.no_repeat_ngram_size = 3}},
      {"used tokens", {.no_repeat_ngram_size = 1}}};
  const std::vector<Token> tokens = repeated({0, 1}, 100'000);
  const std::atomic<bool> cancelled = true;
  for (const auto& reader : readers) {
    for (const bool resumed : {false, true}) {
      CAPTURE(reader.first, resumed);
      WorkMeter work(&cancelled);
      const Status status = guarded([&] {
        make_history(vocabulary_of({"a", "b"}), reader.second,
                     resumed ? std::vector<Token>{} : tokens,
                     resumed ? tokens : std::vector<Token>{}, &work);
        return Status{};
      });
      CHECK(status.code == Code::cancelled);
      CHECK(work.items() <= 2 * WorkMeter::items_between_checks);
    }
  }
}

}  // namespace
}  // namespace tombola::test
