// What a rollout reports, through events and arrays, and that a trainer can reproduce it.

#include <array>
#include <cmath>

#include "protocol/mask.hpp"
#include "tests/outputs/support.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

Request reporting(Params params) {
  params.seed = 11;
  params.ignore_eos = true;
  params.logprobs = 3;
  params.logprobs_mode = LogprobsMode::processed;
  params.return_entropy = params.return_sampling_mask = true;
  params.logprob_token_ids = {7, 3000, 2};
  return {.params = std::move(params), .prompt = {1, 2, 3}};
}

std::vector<Request> requests() {
  return {reporting({.temperature = 0.8, .top_p = 0.9, .repetition_penalty = 1.3}),
          reporting({.temperature = 3, .top_k = 2000, .draw = DrawMethod::gumbel}),
          reporting({.xtc_probability = 0.5, .dry_multiplier = 1, .top_h = 0.9}),
          reporting({.mirostat = 2}),
          reporting({.min_p = 0.01, .adaptive_target = 0.2}),
          reporting({.temperature = 0})};
}

void check_same(std::span<const Event> found, std::span<const Event> wanted) {
  REQUIRE(found.size() == wanted.size());
  const auto outputs = [](const Event& event) {
    return std::tie(event.token, event.logprobs.value().logprob, event.logprobs.value().rank,
                    event.entropy, event.sampling_mask, event.token_logprobs);
  };
  for (std::size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    CHECK((outputs(found[i]) == outputs(wanted[i])));
  }
}

TEST_CASE("a trainer, a draft and a restored snapshot get a rollout's outputs to the bit") {
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  for (const Request& request : requests()) {
    const std::vector<Event> events =
        rollout(sampler, toy, open(sampler, request), request.prompt, 12);
    const Tokens tokens = tokens_of(events);
    for (const Event& event : events) CHECK(event.sampling_mask.contains(*event.token));
    const std::vector<float> rows = rows_along(toy, request.prompt, tokens);

    std::vector<Event> again;
    must(sampler.score_request(request, logits_of(rows, 13), tokens, again));
    check_same(again, events);

    const Row drafted{.sequence = open(sampler, request), .draft = std::span(tokens).first(5)};
    must(sampler.sample({.logits = logits_of(rows, 13), .rows = {&drafted, 1}}, again));
    check_same(again, std::span(events).first(6));

    const SequenceId restored =
        must(sampler.restore(must(sampler.snapshot(drafted.sequence)))).sequence;
    Tokens history = request.prompt;
    history.insert(history.end(), tokens.begin(), tokens.begin() + 6);
    check_same(rollout(sampler, toy, restored, history, 6), std::span(events).last(6));
  }
}

TEST_CASE("a row's arrays hold what its events do, for each position of a draft") {
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  const std::size_t words = mask_words(toy.size());
  for (Request request : requests()) {
    const std::vector<Event> events =
        rollout(sampler, toy, open(sampler, request), request.prompt, 3);
    const Tokens tokens = tokens_of(events);
    const std::vector<float> rows = rows_along(toy, request.prompt, tokens);
    for (const bool in_events_too : {true, false}) {
      request.params.return_entropy = request.params.return_sampling_mask = in_events_too;
      std::vector<float> logprobs(3);
      std::vector<float> entropies(3);
      std::vector<std::int32_t> masks(3 * words, -1);
      const Event last = draw(sampler,
                              {.sequence = open(sampler, request),
                               .draft = std::span(tokens).first(2),
                               .processed_logprob = logprobs.data(),
                               .entropy = entropies.data(),
                               .sampling_mask = masks.data()},
                              rows);
      CHECK(last.sampling_mask == (in_events_too ? events[2].sampling_mask : TokenSet{}));
      for (std::size_t i = 0; i < 3; ++i) {
        CHECK(logprobs[i] == events[i].logprobs->logprob);
        CHECK(entropies[i] == events[i].entropy);
        const auto mask = std::span(masks).subspan(i * words, words);
        CHECK(TokenSet{{mask.begin(), mask.end()}, true}.ids() == events[i].sampling_mask.ids());
      }
    }
  }
}

TEST_CASE("neither the kept set nor the logprobs have a cap") {
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  const auto first_event = [&](const Params& params) {
    return draw(sampler, {open(sampler, {.params = params})}, toy.logits(Tokens{1, 2}));
  };
  const TokenSet few = first_event({.top_k = 5, .return_sampling_mask = true}).sampling_mask;
  const TokenSet many = first_event({.top_k = 2900, .return_sampling_mask = true}).sampling_mask;
  CHECK((!few.is_bitmask && few.values.size() == 5));
  CHECK((many.is_bitmask && many.ids().size() == 2900));

  CHECK(first_event({.logprobs = 129}).logprobs->top.size() == 129);
  const std::vector<TokenLogprob> all = first_event({.logprobs = -1}).logprobs->top;
  CHECK(std::ssize(all) == toy.size());
  CHECK(std::ranges::is_sorted(all, std::greater<>(), &TokenLogprob::logprob));
  double mass = 0;
  for (const TokenLogprob& entry : all) mass += std::exp(entry.logprob);
  CHECK(mass == Approx(1).margin(1e-5));
}

TEST_CASE("a forced token outside the kept set has no probability, and bad rows are refused") {
  Sampler sampler = make_sampler({.size = 4}, 0);
  const std::vector<float> logits{2, 1, 0, -1};
  Request request{.params = {.top_k = 2, .logprobs_mode = LogprobsMode::processed}};
  std::vector<Event> events;
  const auto score = [&](Token token) {
    return sampler.score_request(request, logits_of(logits), {&token, 1}, events).message;
  };
  CHECK(score(3).empty());
  CHECK(events.at(0).logprobs->logprob == -INFINITY);
  CHECK(events.at(0).logprobs->rank == 3);
  CHECK(score(4).starts_with("tokens: 4"));
  CHECK(events.empty());
  request.params.xtc_probability = 0.5;
  CHECK(score(0).starts_with("seed"));

  std::array<float, 2> shared{};
  const Row clash{
      .sequence = open(sampler, {}), .processed_logprob = shared.data(), .entropy = shared.data()};
  CHECK(sampler.sample({.logits = logits_of(logits), .rows = {&clash, 1}}, events)
            .message.find("overlap") != std::string::npos);

  const Row beam{.sequence = open(sampler, {.params = {.beam_width = 2}}), .forced_token = 1};
  CHECK(draw(sampler, beam, logits).status.message.starts_with("forced_token"));
}

}  // namespace
}  // namespace tombola::testing
