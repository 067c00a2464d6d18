#include <random>

#include "protocol/utf8.hpp"
#include "tests/history/fixture.hpp"
#include "tests/support/catch.hpp"

namespace tombola::test {
namespace {

using kernels::History;

/// The text of each token, then "<stop>" or "<length>" where one ends the sequence.
std::string stream(const Vocabulary& vocabulary, const Params& params,
                   const std::vector<Token>& output, const std::vector<Token>& prompt = {}) {
  History history = make_history(vocabulary, params, prompt);
  std::string pieces;
  for (const Token token : output) {
    const History::Appended appended = history.append(token);
    pieces += "|" + appended.text;
    if (appended.finish == Finish::stop) return pieces + "<stop>";
    if (appended.finish == Finish::length) return pieces + "<length>";
  }
  return pieces;
}

const Vocabulary letters = vocabulary_of({"a", "b", "c", "xab", "cy", "</s>"}, {5});

TEST_CASE("tokens end a sequence") {
  CHECK(stream(letters, {}, {0, 5, 1}) == "|a|<stop>");
  CHECK(stream(letters, {.ignore_eos = true}, {0, 5, 1}) == "|a|</s>|b");
  CHECK(stream(letters, {.ignore_eos = true, .stop_token_ids = {1}}, {0, 1}) == "|a|<stop>");
  CHECK(stream(letters, {.max_tokens = 2}, {0, 1, 2}, {0, 0, 0}) == "|a|b<length>");
  CHECK(stream(letters, {.max_tokens = 2}, {0, 5}) == "|a|<stop>");
  CHECK(stream(letters, {.stop_sequences = {{2, 1}, {0, 1}}}, {1, 0, 1}, {0}) == "|b|a|b<stop>");
  CHECK(stream({.size = 6}, {.stop_token_ids = {1}}, {0, 1}) == "||<stop>");
}

TEST_CASE("text that may begin a stop string is held back") {
  const Params params{.stop = {"abc"}};
  CHECK(stream(letters, params, {3, 4}) == "|x|<stop>");
  CHECK(stream(letters, params, {0, 1, 0, 1, 1}) == "|||ab||abb");
  CHECK(stream(letters, params, {0, 1, 5}) == "|||ab<stop>");
  CHECK(stream(letters, params, {2}, {3}) == "|c");
  CHECK(stream(letters, {.max_tokens = 1, .stop = {"abc"}}, {3}) == "|xab<length>");
  CHECK(stream(letters, {.stop = {"b", "ab"}}, {3}) == "|x<stop>");
}

TEST_CASE("text comes in whole characters") {
  const Vocabulary bytes = vocabulary_of({"\xE2", "\x82", "\xAC", "x", "\xED\xA0"});
  CHECK(stream(bytes, {}, {0, 1, 2}) == "|||€");
  CHECK(stream(bytes, {}, {0, 1, 3, 2}) == "|||\uFFFDx|\uFFFD");
  CHECK(stream(bytes, {}, {4}) == "|\uFFFD\uFFFD");
  CHECK(stream(bytes, {.max_tokens = 2}, {0, 1}) == "||\uFFFD<length>");
  CHECK(stream(bytes, {.stop = {"€x"}}, {0, 1, 2, 0, 1, 2, 3}) == "||||€|||<stop>");
}

TEST_CASE("a resumed output may have ended already, and a roll back undoes the end") {
  const Params params{.max_tokens = 3, .stop = {"bc"}};
  CHECK(make_history(letters, params, {}, {0, 0, 0}).finish() == Finish::length);
  History history = make_history(letters, params, {}, {1, 2});
  CHECK(history.finish() == Finish::stop);
  history.roll_back(1);
  CHECK(history.finish() == Finish::none);
  CHECK(history.append(0).text == "ba");
}

TEST_CASE("the pieces add up to the text before the first stop, across roll backs and resumes") {
  const Vocabulary vocabulary =
      vocabulary_of({"a", "b", "ab", "", "\xC3", "\xA9", "\xA9\x61", "\xF0\x9F", "\x98", "aab"});
  const Params params{.max_tokens = 30, .stop = {"aaaba", "béa", "bbb"}};
  std::mt19937 random(3);
  const auto any_token = [&] { return static_cast<Token>(random() % vocabulary.size); };
  for (std::int32_t trial = 0; trial < 2000; ++trial) {
    History history = make_history(vocabulary, params, {0, 0});
    std::vector<Token> output;
    std::string bytes;
    std::string shown;
    while (history.finish() == Finish::none) {
      if (random() % 8 == 0) history = make_history(vocabulary, params, {0, 0}, output);
      if (random() % 4 == 0) {
        history.append(any_token());
        history.append(any_token());
        history.roll_back(2);
      }
      output.push_back(any_token());
      bytes += vocabulary.text[output.back()];
      shown += history.append(output.back()).text;
    }
    std::size_t end = std::string::npos;
    for (const std::string& stop : params.stop) end = std::min(end, bytes.find(stop));
    CAPTURE(trial);
    REQUIRE(shown == repaired_utf8(bytes.substr(0, end)));
    REQUIRE(history.finish() == (end == std::string::npos ? Finish::length : Finish::stop));
  }
}

}  // namespace
}  // namespace tombola::test
