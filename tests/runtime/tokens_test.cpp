// The same seed gives the same tokens, however the host goes about it.

#include <set>

#include "tests/runtime/effects.hpp"
#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

struct Workload {
  Toy toy;
  std::vector<Request> requests = mixed_requests(60, 20);
  std::vector<Tokens> expected = decode_alone(toy, requests);
};

const Workload& workload() {
  static const Workload shared;
  return shared;
}

TEST_CASE("tokens do not depend on the workers, the batch, or posting") {
  const auto& [toy, requests, expected] = workload();
  REQUIRE(std::set(expected.begin(), expected.end()).size() > 50);
  const std::int32_t workers = GENERATE(0, 1, 4);
  const bool posted = GENERATE(false, true);
  const std::uint64_t order = GENERATE(0, 1);
  CAPTURE(workers, posted, order);
  Sampler sampler = make_sampler(toy.vocabulary(), workers);
  CHECK(decode(sampler, toy, requests, {.posted = posted, .shuffle_seed = order}) == expected);
}

TEST_CASE("tokens do not depend on the instruction set, the dtype or the layout") {
  const auto& [toy, requests, expected] = workload();
  Sampler scalar = make_sampler(toy.vocabulary(), 2, 256, Isa::scalar);
  CHECK(decode(scalar, toy, requests) == expected);

  Sampler sampler = make_sampler(toy.vocabulary(), 2);
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const Layout layout : {Layout::padded, Layout::pointers}) {
      CAPTURE(dtype, layout);
      CHECK(decode(sampler, toy, requests, {.dtype = dtype, .layout = layout}) == expected);
    }
  }
}

TEST_CASE("verification by exact match equals plain decoding") {
  const auto& [toy, requests, expected] = workload();
  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 2));
  const bool posted = GENERATE(false, true);
  CHECK(decode(sampler, toy, requests, {.posted = posted, .drafts = &expected}) == expected);
}

TEST_CASE("every parameter changes the result of a draw and of a verification") {
  const float* probabilities = effect_draft_probabilities.data();
  Sampler sampler = make_sampler(effect_vocabulary, 0, 2, GENERATE(Isa::scalar, Isa::automatic));
  check_every_effect(sampler, Memory::host, effect_logits.data(), probabilities);
  const DeviceLoop rig(effect_vocabulary, 0);
  check_every_effect(*rig.loop, Memory::device, effect_logits.data(), probabilities);
}

TEST_CASE("a resumed request goes on as it would have") {
  auto [toy, requests, expected] = workload();
  Sampler first = make_sampler(toy.vocabulary(), 0);
  for (Request& request : requests) {
    Request start = request;
    if (start.processor) start.processor = start.processor->fork();
    const SequenceId id = open(first, start);
    Tokens history = request.prompt;
    for (int step = 0; step < 4; ++step) {
      const Event event = draw(first, {id}, toy.logits(history));
      history.push_back(event.token.value());
      request.output.push_back(*event.token);
      request.steering = event.steering;
    }
  }
  Sampler second = make_sampler(toy.vocabulary(), 2);
  CHECK(decode(second, toy, requests) == expected);
}

TEST_CASE("a stateful sampler that is resumed without its state restarts, with a warning") {
  Sampler sampler = make_sampler({.size = 4}, 0);
  for (const Params& params : {Params{.mirostat = 2}, Params{.adaptive_target = 0.3}}) {
    const Admission resumed = must(sampler.open({.params = params, .output = {1}}));
    CHECK(resumed.warnings.at(0).starts_with("steering"));
    CHECK(draw(sampler, {resumed.sequence}, {0, 0, 0, 0}).steering);
  }
  CHECK(sampler.open({.steering = Steering{}}).status().message.starts_with("steering"));
}

TEST_CASE("a resumed output that is complete ends at its first row") {
  Sampler sampler = make_sampler({.size = 2}, 0);
  const SequenceId id = open(sampler, {.params = {.max_tokens = 2}, .output = {1, 0}});
  const Event event = draw(sampler, {id}, {0, 0});
  CHECK(event.finish == Finish::length);
  CHECK_FALSE(event.token);
}

TEST_CASE("a fresh seed is reported, fits a double, and reproduces its tokens") {
  const Toy toy;
  Sampler sampler = make_sampler(toy.vocabulary(), 0);
  const Admission fresh = must(sampler.open({.prompt = {1}}));
  CHECK(fresh.seed < std::uint64_t{1} << 53);
  CHECK(must(sampler.open({})).seed != fresh.seed);
  const SequenceId again = open(sampler, {.params = {.seed = fresh.seed}, .prompt = {1}});
  const std::vector<float> flat(toy.size());
  for (int step = 0; step < 5; ++step) {
    CHECK(draw(sampler, {fresh.sequence}, flat).token == draw(sampler, {again}, flat).token);
  }
}

TEST_CASE("the n samples of a request are the requests with those sample indices") {
  const Toy toy;
  Request request = mixed_requests(4, 1).back();
  request.params.max_tokens = 10;
  std::vector<Request> singles(3, request);
  for (std::int32_t i = 0; i < 3; ++i) singles[i].sample = i;
  const std::vector<Tokens> expected = decode_alone(toy, singles);
  REQUIRE(expected[1] != expected[2]);

  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 2));
  request.params.n = 3;
  const std::vector<SequenceId> ids = must(sampler.open(request)).sequences;
  REQUIRE(ids.size() == 3);
  must(sampler.close(ids[0]));  // The others travel with this one.
  for (const std::size_t i : {2, 1}) {
    Tokens history = request.prompt;
    for (const Token token : expected[i]) {
      REQUIRE(draw(sampler, {ids[i]}, toy.logits(history)).token == token);
      history.push_back(token);
    }
  }
}

}  // namespace
}  // namespace tombola::testing
