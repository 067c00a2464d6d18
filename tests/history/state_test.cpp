// The bound on a sequence's memory, against what the allocator has handed out.

#include <malloc.h>

#include <functional>
#include <map>
#include <random>

#include "kernels/sequence/sequence.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "tests/history/fixture.hpp"
#include "tests/support/catch.hpp"

namespace tombola::test {
namespace {

using kernels::Sequence;

constexpr std::int32_t size = 262'144;

std::shared_ptr<const kernels::Lexicon> large_lexicon() {
  return std::make_shared<kernels::Lexicon>(vocabulary_of(std::vector<std::string>(size, "w")));
}

TEST_CASE("a sequence's state grows with its output, and stays through a roll-back or a failure") {
  const Request request{.params = {.mirostat = 2}, .prompt = {1, 2}};
  Sequence sequence(large_lexicon(), request, 1, {});
  const std::int64_t opened = sequence.state_bytes();
  CHECK(opened == state_bytes(request, size));
  Event event;
  for (Token token = 0; token < 10; ++token) sequence.commit(token, event);
  REQUIRE(sequence.roll_back(4).ok());
  CHECK(sequence.fork(1).state_bytes() == opened + 400);
  sequence.fail(invalid("failed"));
  CHECK(sequence.state_bytes() == opened + 400);
}

TEST_CASE("a cancelled request is not read") {
  const std::atomic<bool> cancelled = true;
  const Status status = guarded(
      [&] { return Sequence(large_lexicon(), {.prompt = {1}}, 1, {}, &cancelled).failure(); });
  CHECK(status.code == Code::cancelled);
}

// The sanitizers replace the allocator that `mallinfo2` reports on.
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
std::int64_t allocated() {
  return static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
}

TEST_CASE("the stated bound covers a request's own breakers") {
  const auto lexicon = large_lexicon();
  std::mt19937 random(1);
  for (const auto& [count, bytes] : {std::pair(8, 3), std::pair(256, 1), std::pair(256, 256)}) {
    std::vector<std::string> breakers(count, std::string(bytes, ' '));
    for (std::string& breaker : breakers) {
      for (char& byte : breaker) byte = static_cast<char>('a' + random() % 26);
    }
    const std::int64_t before = allocated();
    const Sequence sequence(
        lexicon, {.params = {.dry_multiplier = 1, .dry_sequence_breakers = breakers}}, 1, {});
    // No token has an edit, so this must hold without the vocabulary's share.
    CHECK(allocated() - before <= sequence.state_bytes() - size / 2);
  }
}

TEST_CASE("the stated bound covers generated tokens") {
  const auto lexicon = large_lexicon();
  const auto distinct = [](std::int32_t at) { return at * 257 % size; };
  const std::map<std::string, std::function<Token(std::int32_t)>> texts{
      {"all distinct", distinct}, {"one token between distinct ones", [&](std::int32_t at) {
                                     return at % 2 ? 7 : distinct(at);
                                   }}};
  for (const auto& [name, text] : texts) {
    for (const std::int32_t mirostat : {0, 2}) {
      const std::int64_t before = allocated();
      Sequence sequence(lexicon,
                        {.params = {.mirostat = mirostat,
                                    .repetition_penalty = 1.1,
                                    .dry_multiplier = 1,
                                    .dry_allowed_length = 1,
                                    .no_repeat_ngram_size = 2}},
                        1, {});
      for (std::int32_t at = 0; at < 134'000; ++at) {
        Event event;
        sequence.commit(text(at), event);
        if (at % 4099 > 1) continue;
        sequence.plan();
        const std::int64_t held = allocated() - before;
        CAPTURE(name, mirostat, at);
        REQUIRE(held <= sequence.state_bytes());
      }
    }
  }
}
#endif

}  // namespace
}  // namespace tombola::test
