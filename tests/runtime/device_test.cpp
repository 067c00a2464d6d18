// The loop's side of the device path, against a fake device.

#include <cmath>
#include <numeric>

#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

const Step on_device{.logits = {.memory = Memory::device}};
const Request never_repeats{.params = {.temperature = 0, .presence_penalty = 2}};
const std::vector<float> falling{1.5, 1, 0.5, 0};

TEST_CASE("a device gives the CPU's tokens, with drafts too, as its slots change hands") {
  const Toy toy(300);
  const std::vector<Request> requests = mixed_requests(36, 20);
  const std::vector<Tokens> expected = decode_alone(toy, requests);
  const DeviceLoop rig(toy.vocabulary(), GENERATE(0, 2), 36);
  std::uint64_t order = 0;
  for (const bool posted : {false, true}) {
    for (const std::vector<Tokens>* drafts : {&expected, decltype(&expected){}}) {
      const DecodeOptions options{
          .posted = posted, .shuffle_seed = order++, .memory = Memory::device, .drafts = drafts};
      CHECK(decode(*rig.loop, toy, requests, options) == expected);
    }
  }
}

TEST_CASE("stop tokens are released in the middle of a draft") {
  constexpr std::int32_t size = 2000;
  Request request{
      .params = {.temperature = 0, .min_tokens = 1, .stop_token_ids = Tokens(size - 1)}};
  std::iota(request.params.stop_token_ids.begin(), request.params.stop_token_ids.end(), 1);
  const DeviceLoop rig({.size = size}, 0);
  std::vector<float> logits(2 * std::size_t{size});
  logits[7] = logits[size + 7] = 1;
  const Tokens draft{0};
  const Event event =
      draw(*rig.loop, {open(*rig.loop, request), 0, nullptr, draft}, logits, on_device);
  CHECK(event.token == 7);
  CHECK(event.finish == Finish::stop);
}

TEST_CASE("only changes travel, also when a sequence moves between host and device") {
  const DeviceLoop rig({.size = 1000}, 0);
  Request request{.params = {.temperature = 0, .repetition_penalty = 2}, .prompt = Tokens(500)};
  std::iota(request.prompt.begin(), request.prompt.end(), 0);
  const SequenceId id = open(*rig.loop, request);
  const std::vector<float> flat(1000, 1);
  CHECK(draw(*rig.loop, {id}, flat, on_device).token == 500);
  CHECK(rig.device->words_sent == 500);
  CHECK(draw(*rig.loop, {id}, flat).token == 501);
  CHECK(draw(*rig.loop, {id}, flat, on_device).token == 502);
  CHECK(draw(*rig.loop, {id}, flat, on_device).token == 503);
  CHECK(rig.device->words_sent == 501);
  CHECK(rig.device->launches == 3);
}

TEST_CASE("post does not wait for the device, and writes every row's device token") {
  const DeviceLoop rig({.size = 4}, GENERATE(0, 1));
  const Tokens draft{1};
  const std::vector<float> logits{0, 1, 0, 0, 0, 0, 1, 0};
  const std::vector<Row> rows{{open(*rig.loop, never_repeats), 0, nullptr, draft},
                              {SequenceId{}, 0},
                              {open(*rig.loop, never_repeats), 1}};
  Tokens tokens(4, -1);
  int graphs = 0;
  rig.device->hold(true);
  must(rig.loop->post({.logits = logits_of(logits, 2, Memory::device),
                       .rows = rows,
                       .device_tokens = tokens.data(),
                       .launch_graph = [&] { ++graphs; }}));
  CHECK(tokens == Tokens{1, 2, 0, 2});
  CHECK(graphs == 1);
  CHECK(receive_rows(*rig.loop, 1).at(0).status.code == Code::not_found);
  std::vector<Event> events;
  rig.loop->receive(events, std::chrono::milliseconds(1));
  CHECK(events.empty());
  rig.device->hold(false);
  CHECK(receive_rows(*rig.loop, 2).size() == 3);
}

TEST_CASE("a row with more logprobs than a device ranks gets them from a copy") {
  const DeviceLoop rig({.size = 200}, GENERATE(0, 1));
  const Row row{
      open(*rig.loop, {.params = {.temperature = 0, .presence_penalty = 9, .logprobs = -1}})};
  Token token = -1;
  for (const Token expected : {199, 198}) {
    std::vector<float> logits(200);
    std::iota(logits.begin(), logits.end(), 0);
    must(rig.loop->post({.logits = logits_of(logits, 1, Memory::device),
                         .rows = {&row, 1},
                         .device_tokens = &token}));
    std::ranges::fill(logits, NAN);  // As the next pass may, with device_tokens.
    const Event event = receive_rows(*rig.loop, 1).at(0);
    CHECK((token == expected && event.token == expected));
    CHECK(event.logprobs.value().top.size() == 200);
  }
}

TEST_CASE("a host's graph is launched although no row can be drawn") {
  const DeviceLoop rig({.size = 4}, 0);
  int graphs = 0;
  const Step step{.logits = {.memory = Memory::device}, .launch_graph = [&] { ++graphs; }};
  CHECK(draw(*rig.loop, {SequenceId{}}, falling, step).status.code == Code::not_found);
  CHECK(graphs == 1);
}

TEST_CASE("the device tokens of a draft are 0 past a stop") {
  const DeviceLoop rig({.size = 2}, 0);
  const SequenceId id = open(*rig.loop, {.params = {.temperature = 0, .stop_token_ids = {1}}});
  const Tokens draft{1, 1};
  Tokens tokens(3, -1);
  const Step step{.logits = {.memory = Memory::device}, .device_tokens = tokens.data()};
  CHECK(draw(*rig.loop, {id, 0, nullptr, draft}, {0, 1, 0, 1, 0, 1}, step).finish == Finish::stop);
  CHECK(tokens == Tokens{1, 0, 0});
}

TEST_CASE("steps posted before any is received see each other's tokens") {
  const DeviceLoop rig({.size = 4}, GENERATE(0, 1));
  const std::vector<Row> rows = open_rows(*rig.loop, 6, never_repeats);
  for (int step = 0; step < 4; ++step) {
    for (const Row& row : rows)
      must(rig.loop->post({logits_of(falling, 1, Memory::device), {&row, 1}}));
  }
  const std::vector<Event> events = receive_rows(*rig.loop, 24);
  for (std::size_t i = 0; i < events.size(); ++i)
    CHECK(events[i].token == static_cast<Token>(i / 6));
}

TEST_CASE("the end of a device step wakes the descriptor") {
  const std::int32_t workers = GENERATE(0, 1);
  const DeviceLoop rig({.size = 4}, workers);
  const Row row{open(*rig.loop, never_repeats)};
  for (Token step = 0; step < 2; ++step) {
    rig.device->hold(true);
    must(rig.loop->post({logits_of(falling, 1, Memory::device), {&row, 1}}));
    const int descriptor = rig.loop->descriptor();
    if (step == 0) CHECK(readable(descriptor, 5) == (workers == 0));
    rig.device->hold(false);
    CHECK(readable(descriptor, 30'000));
    std::vector<Event> events;
    rig.loop->receive(events);
    CHECK(events.at(0).token == step);
  }
}

TEST_CASE("a sequence closed on the device makes room at once") {
  const DeviceLoop rig({.size = 4}, 0, 1);
  for (int round = 0; round < 3; ++round) {
    const Row row{open(*rig.loop, {.params = {.logit_bias = {{3, 50}}}})};
    must(rig.loop->post({logits_of(falling, 1, Memory::device), {&row, 1}}));
    must(rig.loop->close(row.sequence));
    const SequenceId heir =
        open(*rig.loop, {.params = {.temperature = 0, .logit_bias = {{0, -9}}}});
    CHECK(draw(*rig.loop, {heir}, falling, on_device).token == 1);
    CHECK(receive_rows(*rig.loop, 1).at(0).status.code == Code::cancelled);
    must(rig.loop->close(heir));
  }
}

TEST_CASE("a device failure fails the rows that it touched") {
  const DeviceLoop rig({.size = 4}, 0);
  const SequenceId touched = open(*rig.loop, never_repeats);
  const SequenceId spared = open(*rig.loop, never_repeats);
  draw(*rig.loop, {touched}, falling, on_device);
  (GENERATE(true, false) ? rig.device->next_launch : rig.device->next_wait) = {Code::device_error,
                                                                               "lost"};
  CHECK(draw(*rig.loop, {touched}, falling, on_device).status.code == Code::device_error);
  CHECK(draw(*rig.loop, {touched}, falling, on_device).status.message == "lost");
  CHECK(draw(*rig.loop, {spared}, falling, on_device).token == 0);
  must(rig.loop->roll_back(touched, 0));
  CHECK(draw(*rig.loop, {touched}, falling, on_device).token == 1);
}

TEST_CASE("a step that the device refuses has not happened") {
  const DeviceLoop rig({.size = 4}, 0, 1);
  const Row row{open(*rig.loop, never_repeats)};
  draw(*rig.loop, row, falling, on_device);
  draw(*rig.loop, row, falling, on_device);
  rig.device->next_launch = {Code::invalid_argument, "logits: not device memory"};
  CHECK(rig.loop->post({logits_of(falling, 1, Memory::device), {&row, 1}}).code ==
        Code::invalid_argument);
  const Tokens draft(5);
  CHECK_THROWS_WITH(
      draw(*rig.loop, {row.sequence, 0, nullptr, draft}, std::vector<float>(24), on_device),
      "invalid_argument: rows: 6 rows of logits, but max_device_rows is 5");
  CHECK(draw(*rig.loop, row, falling, on_device).token == 2);
}

TEST_CASE("scores and edits in place reach the device") {
  const DeviceLoop rig({.size = 2}, 0, 1);
  const std::vector<float> zeros(24);
  std::vector<Event> events;
  must(rig.loop->score(logits_of(zeros, 12, Memory::device), Tokens(12, 1), 0, events));
  CHECK(rig.device->launches == 3);
  CHECK(events.at(11).logprobs.value().logprob == Approx(std::log(0.5)));

  const Row row{open(*rig.loop, {.params = {.frequency_penalty = 1}})};
  for (int count = 1; count <= 6; ++count) {
    must(rig.loop->commit(row.sequence, 1));
    std::vector<float> logits{0, 0};
    must(rig.loop->edit_in_place({logits_of(logits, 1, Memory::device), {&row, 1}}));
    CHECK(logits[1] == static_cast<float>(-count));
  }
}

}  // namespace
}  // namespace tombola::testing
