// Separate commits, masks, logprobs, forks, drafts and processors.

#include <array>
#include <cmath>
#include <limits>

#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
const Request greedy{.params = {.temperature = 0}};

std::vector<float> logs_of(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

/// Runs a function for each token, and allows everything.
class Scripted : public Processor {
 public:
  explicit Scripted(std::function<void()> script) : script_(std::move(script)) {}
  void accept(Token /*token*/) override { script_(); }
  void fill_mask(std::span<std::int32_t> /*mask*/) override {}

 private:
  std::function<void()> script_;
};

TEST_CASE("drawing and committing apart equals doing both, and an abandoned draw leaves no trace") {
  const Toy toy;
  const std::vector<Request> requests = mixed_requests(12, 12);
  const std::vector<Tokens> expected = decode_alone(toy, requests);
  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 2));
  const std::vector<float> flat(toy.size());
  const std::vector<float> spoilt(toy.size(), NAN);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    CAPTURE(i);
    const SequenceId id = open(sampler, requests[i]);
    Tokens history = requests[i].prompt;
    Finish finish = Finish::none;
    for (const Token token : expected[i]) {
      draw(sampler, {id}, flat, {.commit = false});
      REQUIRE(draw(sampler, {id}, spoilt, {.commit = false}).status.code == Code::bad_logits);
      REQUIRE(draw(sampler, {id}, toy.logits(history), {.commit = false}).token == token);
      finish = must(sampler.commit(id, token)).finish;
      history.push_back(token);
    }
    CHECK(finish != Finish::none);
  }
}

TEST_CASE("a second attempt after a rejected token is not biased by the first") {
  // With one random number for both, every rejection of token 0 would lead to token 1: 60%.
  const std::vector<float> logits = logs_of({0.2, 0.4, 0.4});
  const std::int32_t mask = 0b110;
  constexpr int trials = 5'000;
  Sampler sampler = make_sampler({.size = 3}, 0);
  int ones = 0;
  for (std::uint64_t seed = 0; seed < trials; ++seed) {
    const SequenceId id = open(sampler, {.params = {.seed = seed}});
    Event event = draw(sampler, {id}, logits, {.commit = false});
    if (event.token == 0) event = draw(sampler, {id, 0, &mask}, logits, {.attempt = 1});
    ones += event.token == 1 ? 1 : 0;
    must(sampler.close(id));
  }
  CHECK(ones == Approx(0.5 * trials).margin(3.3 * std::sqrt(0.25 * trials)));
}

TEST_CASE("mirostat learns from a draw only if its token is committed") {
  Sampler sampler = make_sampler({.size = 2}, 0);
  const Request request{
      .params = {.seed = 1, .mirostat = 2, .mirostat_tau = 3, .mirostat_eta = 0.5}};
  for (const bool same : {true, false}) {
    const SequenceId id = open(sampler, request);
    const Token drawn = draw(sampler, {id}, {0, 0}, {.commit = false}).token.value();
    const Event event = must(sampler.commit(id, same ? drawn : 1 - drawn));
    // The surprise is one bit, so mu goes from 6 by -0.5 * (1 - 3).
    CHECK(event.steering.value().mirostat_mu == Approx(same ? 7 : 6));
  }
}

TEST_CASE("masks, logprobs, probabilities and text reach the host") {
  Sampler sampler = make_sampler({.size = 3, .text = {"a", "b", "c"}}, 0);
  const SequenceId id = open(sampler, {.params = {.top_k = 1, .logprobs = 2}});
  const std::int32_t mask = 0b101;
  std::array<float, 3> probabilities{};
  const Event event =
      draw(sampler, {.sequence = id, .mask = &mask, .probabilities = probabilities.data()},
           logs_of({0.2, 0.5, 0.3}));
  CHECK(event.token == 2);
  CHECK(event.text == "c");
  CHECK(probabilities == std::array<float, 3>{0, 0, 1});
  CHECK(event.logprobs.value().logprob == Approx(std::log(0.3)));
  CHECK(event.logprobs->rank == 2);
  REQUIRE(event.logprobs->top.size() == 2);
  CHECK(event.logprobs->top[0].token == 1);
}

TEST_CASE("score reports the given tokens") {
  constexpr std::int32_t size = 50'000;
  constexpr std::int32_t rows = 12;
  Sampler sampler = make_sampler({.size = size}, GENERATE(0, 2));
  std::vector<float> logits(std::size_t{size} * rows, -infinity);
  Tokens tokens;
  for (std::int32_t row = 0; row < rows; ++row) {
    std::fill_n(logits.begin() + row * size, row + 1, 0);
    tokens.push_back(row);
  }
  logits[0] = NAN;
  std::vector<Event> events;
  must(sampler.score(logits_of(logits, rows), tokens, 1, events));
  REQUIRE(events.size() == rows);
  CHECK(events[0].status.code == Code::bad_logits);
  for (std::int32_t row = 1; row < rows; ++row) {
    CHECK(events[row].logprobs.value().logprob == Approx(-std::log(row + 1)));
    CHECK(events[row].logprobs->rank == row + 1);
  }
  CHECK(sampler.score(logits_of(logits, 1), tokens, 1, events).code == Code::invalid_argument);
  CHECK(sampler.score(logits_of(logits), Tokens{size}, 1, events).code == Code::invalid_argument);
  CHECK(sampler.score(logits_of(logits), Tokens{0}, 129, events).code == Code::invalid_argument);
}

TEST_CASE("edit_in_place writes the edits of the committed tokens") {
  Sampler sampler = make_sampler({.size = 4}, GENERATE(0, 1));
  const SequenceId id = open(sampler, {.params = {.logit_bias = {{2, 1}}, .repetition_penalty = 2},
                                       .processor = std::make_shared<Ascending>(1)});
  must(sampler.commit(id, 1));
  must(sampler.commit(id, 0));
  std::vector<float> logits{4, 4, 4, 4};
  const std::int32_t mask = 0b0111;
  std::vector<Row> rows{{id, 0, &mask}};
  must(sampler.edit_in_place({logits_of(logits), rows}));
  CHECK(logits == std::vector<float>{-infinity, 2, 5, -infinity});

  rows.push_back({open(sampler, {})});
  CHECK(sampler.edit_in_place({logits_of(logits), rows}).code == Code::invalid_argument);
  CHECK(logits[1] == 2);
}

TEST_CASE("forks and roll-backs restore every sampler exactly") {
  const Toy toy;
  const std::vector<Request> requests = mixed_requests(24, 16);
  const std::vector<Tokens> expected = decode_alone(toy, requests);
  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 2));
  const std::vector<float> other = toy.logits(Tokens{5});
  for (std::size_t i = 0; i < requests.size(); ++i) {
    CAPTURE(i);
    SequenceId id = open(sampler, requests[i]);
    Tokens history = requests[i].prompt;
    for (const Token token : expected[i]) {
      std::int32_t detour = 1;
      while (draw(sampler, {id}, other).finish == Finish::none && detour < 3) ++detour;
      const SequenceId child = must(sampler.fork(id));
      must(sampler.close(std::exchange(id, child)));
      must(sampler.roll_back(id, detour));
      REQUIRE(draw(sampler, {id}, toy.logits(history)).token == token);
      history.push_back(token);
    }
    CHECK(sampler.roll_back(id, 17).code == Code::invalid_argument);
    CHECK(sampler.roll_back(id, -1).code == Code::invalid_argument);
  }
}

TEST_CASE("a draft stops at its first rejection, and at a stop") {
  Sampler sampler = make_sampler({.size = 2}, 0);
  const std::vector<float> logits{1, 0, 1, 0, 0, 1, 1, 0};
  const auto tokens = [&](Params params, const Tokens& draft) {
    params.temperature = 0;
    const Row row{open(sampler, {params}), 0, nullptr, draft};
    std::vector<Event> events;
    must(sampler.sample({logits_of(logits, 4), {&row, 1}}, events));
    Tokens emitted;
    for (const Event& event : events) {
      emitted.push_back(event.token.value());
      CHECK(event.last == (emitted.size() == events.size()));
    }
    return emitted;
  };
  CHECK(tokens({}, {0, 0, 1}) == Tokens{0, 0, 1, 0});
  CHECK(tokens({}, {0, 1, 1}) == Tokens{0, 0});
  CHECK(tokens({.stop_token_ids = {1}}, {0, 0, 1}) == Tokens{0, 0, 1});
  CHECK(tokens({.max_tokens = 1}, {0, 0, 1}) == Tokens{0});
}

TEST_CASE("rejection sampling reproduces the target from our own proposals") {
  const std::vector<float> p{0.1, 0.45, 0.45};
  const std::vector<float> target = logs_of({0.1, 0.45, 0.45, 0.1, 0.45, 0.45});
  const std::vector<float> drafter = logs_of({0.6, 0.35, 0.05});
  constexpr int trials = 20'000;
  Sampler sampler = make_sampler({.size = 3}, 0);
  std::array<double, 3> counts{};
  int accepted = 0;
  std::vector<Event> events;
  for (std::uint64_t seed = 0; seed < trials; ++seed) {
    const SequenceId id = open(sampler, {.params = {.seed = seed}});
    std::array<float, 3> q{};
    const Token draft = draw(sampler, {.sequence = id, .probabilities = q.data()}, drafter,
                             {.commit = false, .proposal = true})
                            .token.value();
    const Row row{.sequence = id, .draft = {&draft, 1}, .draft_probabilities = q.data()};
    must(sampler.sample({logits_of(target, 2), {&row, 1}}, events));
    ++counts.at(events.front().token.value());
    accepted += events.size() == 2 ? 1 : 0;
    must(sampler.close(id));
  }
  double chi_square = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    chi_square += std::pow(counts[i] - trials * p[i], 2) / (trials * p[i]);
  }
  CHECK(chi_square < 13.8);  // One in a thousand, at two degrees of freedom.
  CHECK(accepted == Approx(0.5 * trials).epsilon(0.03));  // The sum of min(p, q).
}

TEST_CASE("a draft of probability 0 is never accepted") {
  Sampler sampler = make_sampler({.size = 3}, 0);
  const Tokens draft{0};
  const std::vector<float> logits{0, 1, 1, 0, 1, 1};
  const std::vector<float> sure{1, 0, 0};
  const std::vector<float> impossible{0, 0.5, 0.5};
  std::vector<Event> events;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    // The filter gives it 0 in the target, or the draft model says that it could not have drawn it.
    const bool filtered = seed % 2 == 0;
    const SequenceId id = open(sampler, {.params = {.seed = seed, .top_k = filtered ? 2 : 0}});
    const Row row{id, 0, nullptr, draft, (filtered ? sure : impossible).data()};
    must(sampler.sample({logits_of(logits, 2), {&row, 1}}, events));
    REQUIRE(events.size() == 1);
    if (filtered) REQUIRE(events[0].token.value() != 0);
    must(sampler.close(id));
  }
}

TEST_CASE("a processor's mask applies together with the row's") {
  Sampler sampler = make_sampler({.size = 4}, GENERATE(0, 2));
  const SequenceId id =
      open(sampler, {greedy.params, {}, {0}, 0, {}, std::make_shared<Ascending>(3)});
  const std::vector<float> logits{4, 3, 2, 1};
  const std::int32_t mask = 0b1011;
  CHECK(draw(sampler, {id}, logits).token == 1);
  CHECK(draw(sampler, {id, 0, &mask}, logits).token == 3);
  CHECK(draw(sampler, {id}, logits).token == 0);
}

TEST_CASE("a processor that cannot fork or roll back is refused those") {
  Sampler sampler = make_sampler({.size = 2}, 0);
  const auto processor = std::make_shared<Scripted>([] {});
  const auto refused = [](const Status& status) { return status.message.starts_with("processor"); };
  CHECK(refused(sampler.open({.params = {.n = 2}, .processor = processor}).status()));
  const SequenceId id = open(sampler, {.processor = processor});
  must(sampler.commit(id, 0));
  CHECK(refused(sampler.fork(id).status()));
  CHECK(refused(sampler.roll_back(id, 1)));
  CHECK(draw(sampler, {id}, {0, 0}).status.ok());
}

TEST_CASE("a processor that throws fails its own sequence") {
  Sampler sampler = make_sampler({.size = 2}, GENERATE(0, 1));
  const std::vector<float> logits{0, 1};
  const auto thrower = std::make_shared<Scripted>([] { throw std::runtime_error("no parse"); });
  const std::vector<Row> rows{{open(sampler, {.processor = thrower})}, {open(sampler, greedy)}};
  std::vector<Event> events;
  must(sampler.sample({logits_of(logits), rows}, events));
  CHECK(events[0].token);
  must(sampler.sample({logits_of(logits), rows}, events));
  CHECK(events[0].status.code == Code::host_error);
  CHECK(events[0].status.message == "processor: no parse");
  CHECK(events[1].token == 1);
}

}  // namespace
}  // namespace tombola::testing
