// Bad input, full samplers, closing, and the descriptor.

#include <cmath>
#include <limits>

#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
const Request greedy{.params = {.temperature = 0}};

bool names(const Status& status, std::string_view field) {
  return status.code == Code::invalid_argument && status.message.starts_with(field);
}

TEST_CASE("bad options and requests are refused by name") {
  CHECK(names(Runtime::create({.workers = -1}).status(), "workers"));
  CHECK(names(Runtime::create({.workers = 1 << 20}).status(), "workers"));
  const Runtime runtime = must(Runtime::create({.workers = 0}));
  CHECK(Sampler::create(runtime, {}).status().code == Code::invalid_argument);
  CHECK(names(Sampler::create(runtime, {{.size = 3}, 0}).status(), "max_sequences"));
  CHECK(Sampler::create(runtime, {{.size = 3}, 1, 1 << 20}).status().code != Code::ok);

  Sampler sampler = make_sampler({.size = 3}, 0, 2);
  CHECK(names(sampler.open({.output = {3}}).status(), "output"));
  CHECK(names(sampler.open({.params = {.top_p = 2}}).status(), "top_p"));
  CHECK(names(sampler.open({.params = {.n = 3}}).status(), "n"));
}

TEST_CASE("the limits on sequences and on a draft hold exactly") {
  const Runtime runtime = must(Runtime::create({.workers = 0}));
  const Status status = Sampler::create(runtime, {{.size = 2}, limits::max_sequences + 1}).status();
  CHECK(names(status, "max_sequences is past limits::max_sequences"));

  Sampler sampler = make_sampler({.size = 2}, 0);
  const SequenceId sequence = open(sampler, {.params = {.temperature = 0}});
  const auto verify = [&](std::size_t length) {
    const std::vector<float> logits(2 * (length + 1));
    return draw(sampler, {sequence, 0, nullptr, Tokens(length)}, logits).status;
  };
  CHECK(names(verify(limits::max_draft_length + 1), "draft is past limits::max_draft_length"));
  CHECK(verify(limits::max_draft_length).ok());
}

TEST_CASE("a full sampler is busy until a sequence closes") {
  Sampler sampler = make_sampler({.size = 3}, GENERATE(0, 1), 2);
  const Request long_prompt{.params = {.dry_multiplier = 1}, .prompt = Tokens(20'000, 1)};
  const SequenceId first = open(sampler, long_prompt);
  CHECK(sampler.open({.params = {.n = 2}}).status().code == Code::busy);
  SequenceId second = open(sampler, long_prompt);
  CHECK(sampler.open({}).status().code == Code::busy);
  CHECK(sampler.fork(first).status().code == Code::busy);
  for (int round = 0; round < 100; ++round) {
    must(sampler.close(second));
    second = open(sampler, long_prompt);
  }
  CHECK(draw(sampler, {second}, {0, -infinity, -infinity}).token == 0);
}

TEST_CASE("a host that never receives is told busy") {
  Sampler sampler = make_sampler({.size = 2}, 0, 1);
  const std::vector<float> logits{0, 1};
  const Row row{open(sampler, greedy)};
  const Step step{logits_of(logits), {&row, 1}};
  std::size_t posted = 0;
  while (posted < 10'000 && sampler.post(step).ok()) ++posted;
  REQUIRE(sampler.post(step).code == Code::busy);
  CHECK(receive_rows(sampler, posted).size() == posted);
  CHECK(sampler.post(step).ok());
}

TEST_CASE("a bad row fails alone") {
  Sampler sampler = make_sampler({.size = 2}, GENERATE(0, 2));
  const std::vector<float> logits{0, NAN, 0, 1, -infinity, -infinity};
  const Tokens bad_draft{2};
  const std::vector<Row> rows{{open(sampler, greedy), 0},
                              {open(sampler, greedy), 1},
                              {open(sampler, greedy), 2},
                              {SequenceId{}, 1},
                              {open(sampler, greedy), 1, nullptr, bad_draft}};
  std::vector<Event> events;
  must(sampler.sample({logits_of(logits, 3), rows}, events));
  REQUIRE(events.size() == 5);
  CHECK(events[0].status.code == Code::bad_logits);
  CHECK(events[0].finish == Finish::error);
  CHECK(events[1].token == 1);
  CHECK(events[2].status.code == Code::no_candidate);
  CHECK(events[3].status.code == Code::not_found);
  CHECK(names(events[4].status, "draft"));

  CHECK(draw(sampler, {rows[0].sequence}, {0, 1}).status.code == Code::bad_logits);
  CHECK(draw(sampler, {rows[4].sequence}, {0, 1}).token == 1);
  must(sampler.roll_back(rows[0].sequence, 0));
  CHECK(draw(sampler, {rows[0].sequence}, {0, 1}).token == 1);
}

TEST_CASE("a malformed step does nothing") {
  Sampler sampler = make_sampler({.size = 2}, 0);
  const SequenceId id = open(sampler, {.params = {.temperature = 0, .max_tokens = 1}});
  const SequenceId other = open(sampler, greedy);
  const std::vector<float> values{0, 1, 0, 1};
  const Logits logits = logits_of(values, 2);
  const std::int32_t mask = -1;
  const Tokens draft{1};
  Token token = 0;
  const std::vector<const void*> null_row{values.data(), nullptr};

  const auto refused = [&](std::string_view field, Step step, const Row& second) {
    const std::vector<Row> rows{{id}, second};
    step.rows = rows;
    std::vector<Event> events(1);
    return names(sampler.sample(step, events), field) && events.empty() &&
           names(sampler.post(step), field);
  };
  CHECK(refused("rows", {logits}, {id, 1}));
  CHECK(refused("index", {logits}, {other, 2}));
  CHECK(refused("index", {logits}, {other, -1}));
  CHECK(refused("index", {logits}, {other, 1, nullptr, draft}));
  CHECK(refused("logits.data", {{.rows = 2}}, {other}));
  CHECK(refused("logits.row_stride", {{values.data(), 2, 1}}, {other}));
  CHECK(refused("logits.row_pointers", {{.row_pointers = null_row}}, {other, 1}));
  CHECK(refused("logits.dtype", {{.data = values.data(), .rows = 2, .dtype = DType{9}}}, {other}));
  CHECK(refused("logits", {{reinterpret_cast<const char*>(values.data()) + 1, 1}}, {other}));
  CHECK(refused("logits.memory", {logits_of(values, 2, Memory::device)}, {other}));
  CHECK(
      refused("mask_memory", {.logits = logits, .mask_memory = Memory::device}, {other, 0, &mask}));
  CHECK(refused("device_tokens", {.logits = logits, .device_tokens = &token}, {other}));
  CHECK(refused("draft", {.logits = logits, .commit = false}, {other, 0, nullptr, draft}));

  std::vector<Event> events;
  sampler.receive(events);
  CHECK(events.empty());
  CHECK(draw(sampler, {id}, {0, 1}).finish == Finish::length);
  CHECK(names(draw(sampler, {id}, {0, 1}).status, "sequence"));
  CHECK(names(sampler.commit(id, 0).status(), "sequence"));
}

TEST_CASE("a stale id touches nothing") {
  Sampler sampler = make_sampler({.size = 2}, 0, 1);
  Sampler neighbour = make_sampler({.size = 2}, 0, 1);
  const SequenceId closed = open(sampler, greedy);
  must(sampler.close(closed));
  const SequenceId heir = open(sampler, {.params = {.temperature = 0, .max_tokens = 1}});
  for (const SequenceId stale : {closed, open(neighbour, greedy)}) {
    CHECK(sampler.close(stale).code == Code::not_found);
    CHECK(sampler.commit(stale, 0).status().code == Code::not_found);
    CHECK(sampler.fork(stale).status().code == Code::not_found);
    CHECK(sampler.roll_back(stale, 0).code == Code::not_found);
    CHECK(draw(sampler, {stale}, {0, 1}).status.code == Code::not_found);
    CHECK_FALSE(sampler.ready(stale));
  }
  CHECK(draw(sampler, {heir}, {0, 1}).token == 1);
}

TEST_CASE("a row that is closed in flight gets one event, cancelled") {
  const Toy toy(30'000);
  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 1, 3), 24);
  for (int round = 0; round < 10; ++round) {
    std::vector<Row> rows;
    for (const Request& request : mixed_requests(24, 9)) rows.push_back({open(sampler, request)});
    must(sampler.post({logits_of(toy.logits({})), rows}));
    for (std::size_t i = 0; i < rows.size(); i += 2) must(sampler.close(rows[i].sequence));

    std::vector<Event> events = receive_rows(sampler, rows.size());
    std::ranges::sort(events, {}, &Event::sequence);
    REQUIRE(events.size() == rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      REQUIRE(events[i].sequence == rows[i].sequence);
      REQUIRE(events[i].status.code == (i % 2 == 0 ? Code::cancelled : Code::ok));
      if (i % 2 != 0) must(sampler.close(rows[i].sequence));
    }
  }
}

TEST_CASE("steps may be posted back to back") {
  const Toy toy(30'000);
  const std::vector<Request> requests = mixed_requests(4, 50);
  const auto run = [&](std::int32_t workers) {
    Sampler sampler = make_sampler(toy.vocabulary(), workers);
    std::vector<Row> rows(16);
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = {open(sampler, requests[i % 4])};
    for (int step = 0; step < 5; ++step) must(sampler.post({logits_of(toy.logits({})), rows}));
    std::vector<Event> events = receive_rows(sampler, 5 * rows.size());
    std::ranges::stable_sort(events, {}, &Event::sequence);
    Tokens tokens;
    for (const Event& event : events) tokens.push_back(event.token.value());
    return tokens;
  };
  CHECK(run(3) == run(0));
}

TEST_CASE("the descriptor is readable while events wait") {
  const Toy toy(30'000);
  Sampler sampler = make_sampler(toy.vocabulary(), GENERATE(0, 2));
  const int descriptor = sampler.descriptor();
  CHECK_FALSE(readable(descriptor, 0));
  std::vector<Row> rows;
  for (const Request& request : mixed_requests(24, 9)) rows.push_back({open(sampler, request)});

  std::vector<Event> events;
  for (int step = 0; step < 4; ++step) {
    must(sampler.post({logits_of(toy.logits({})), rows}));
    // A blocking call in between must not swallow the news.
    draw(sampler, {open(sampler, {.prompt = Tokens(1000)})}, toy.logits({}));
    for (std::size_t received = 0; received < rows.size(); received += events.size()) {
      REQUIRE(readable(descriptor, 30'000));
      sampler.receive(events);
    }
  }
  // Plans that come back may make it readable, but only so often.
  for (std::size_t i = 0; i < 4 * rows.size() && readable(descriptor, 20); ++i) {
    sampler.receive(events);
    CHECK(events.empty());
  }
  CHECK_FALSE(readable(descriptor, 0));
}

TEST_CASE("a sampler may be destroyed with work in flight") {
  const Toy toy(30'000);
  for (int round = 0; round < 20; ++round) {
    const auto processor = std::make_shared<Ascending>(6);
    {
      const std::vector<float> logits(toy.size());
      Sampler sampler = make_sampler(toy.vocabulary(), 2);
      std::vector<Row> rows{{open(sampler, {.processor = processor})}};
      for (const Request& request : mixed_requests(24, 9)) rows.push_back({open(sampler, request)});
      must(sampler.post({logits_of(logits), rows}));
    }
    REQUIRE(processor.use_count() == 1);
  }
}

}  // namespace
}  // namespace tombola::testing
