// The outputs for training, and the reasons for an end, as a C program meets them.

#include <array>
#include <cmath>
#include <vector>

#include "tests/c/support.hpp"

namespace tombola::c_test {
namespace {

using Ids = std::vector<tombola_token>;

constexpr std::array<const char*, 4> texts{"a", "b", "c", "d"};
constexpr std::array<float, 8> rows{2, 1, 0, -1, 2, 1, 0, -1};
const auto vocabulary = sized<tombola_vocabulary>({.token_count = 4, .texts = texts.data()});
const auto logits = sized<tombola_logits>({.data = rows.data(), .row_count = 2});

/// The last event of the row.
tombola_event sample(const Handles& c, const char* body, tombola_row row = {}) {
  row = sized(row);
  row.sequence = c.open({.params_json = body}).sequence;
  const auto step = sized<tombola_step>({.logits = &logits, .rows = &row, .row_count = 1});
  ok(tombola_sampler_sample(c.sampler, &step, c.events));
  return c.event(tombola_events_count(c.events) - 1);
}

Ids kept_by(const tombola_event& event) {
  return {event.sampling_mask, event.sampling_mask + event.sampling_mask_count};
}

TEST_CASE("an event has the outputs that its request asks for, and no others") {
  const Handles c(vocabulary);
  const tombola_event plain = sample(c, "{}");
  CHECK(plain.entropy == nullptr);
  CHECK(plain.sampling_mask_count + plain.token_logprob_count + plain.stop_size == 0);

  const tombola_event event =
      sample(c, R"({"top_k": 2, "return_entropy": true, "return_sampling_mask": true,
                    "logprob_token_ids": [3, 1], "logprobs": -1})");
  CHECK(*event.entropy == Approx(0.582203));
  CHECK(event.top_count == 4);
  REQUIRE(event.token_logprob_count == 2);
  CHECK(event.token_logprobs[0] == Approx(-3.44019));
  CHECK(event.token_logprobs[1] == Approx(-1.44019));
  CHECK(event.sampling_mask_is_bitmask != 0);
  CHECK(kept_by(event) == Ids{0b11});

  const tombola_event best = sample(c, R"({"top_k": 1, "return_sampling_mask": true})");
  CHECK(best.sampling_mask_is_bitmask == 0);
  CHECK(kept_by(best) == Ids{0});
}

TEST_CASE("a row's arrays get each position of a draft, and scoring gives the same bits") {
  const Handles c(vocabulary);
  const char* body = R"({"top_k": 2, "presence_penalty": 2.5, "logprobs_mode": "processed",
                         "return_entropy": true})";
  const tombola_token draft = 0;
  const tombola_token outside = 2;
  const std::array<float, 4> proposed{0.5, 0.5, 0, 0};  // Below its probability, so it stands.
  std::array<float, 2> logprobs{};
  std::array<float, 2> entropies{};
  std::array<std::int32_t, 2> kept{};
  const tombola_event last = sample(c, body,
                                    {.draft = &draft,
                                     .draft_count = 1,
                                     .draft_probabilities = proposed.data(),
                                     .processed_logprob = logprobs.data(),
                                     .entropy = entropies.data(),
                                     .sampling_mask = kept.data()});
  CHECK(kept == std::array{0b011, 0b110});
  CHECK(logprobs[0] == Approx(-0.313262));

  const Ids drawn{draft, last.token};
  const auto request = sized<tombola_request>({.params_json = body});
  ok(tombola_sampler_score_request(c.sampler, &request, &logits, drawn.data(), 2, c.events));
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    CHECK(c.event(i).logprob == logprobs[i]);
    CHECK(*c.event(i).entropy == entropies[i]);
  }

  const tombola_event forced =
      sample(c, body, {.processed_logprob = logprobs.data(), .forced_token = &outside});
  CHECK(forced.token == outside);
  CHECK(logprobs[0] == -INFINITY);
}

TEST_CASE("an event names what ended its sequence") {
  const Handles c(vocabulary);
  const tombola_token best = 0;
  const auto end_of = [&](const std::string& keys) {
    const std::string body = R"({"temperature": 0, )" + keys + "}";
    return sample(c, body.c_str(), {.draft = &best, .draft_count = 1});
  };
  CHECK(*end_of(R"("stop_token_ids": [0])").stop_token == 0);

  const tombola_event by_sequence = end_of(R"("stop_sequences": [[0, 0]])");
  CHECK(Ids(by_sequence.stop_sequence, by_sequence.stop_sequence + by_sequence.stop_size) ==
        Ids{0, 0});

  const tombola_event by_string = end_of(R"("stop": "aa", "include_stop_str_in_output": true)");
  CHECK(std::string(by_string.stop_string, by_string.stop_size) == "aa");
  CHECK(std::string(by_string.text) == "aa");
  CHECK((by_string.stop_token == nullptr && by_string.stop_sequence == nullptr));

  CHECK(end_of(R"("repetition_detection": {"max_pattern_size": 1, "min_count": 2})").finish ==
        TOMBOLA_FINISH_REPETITION);
}

}  // namespace
}  // namespace tombola::c_test
