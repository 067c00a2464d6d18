// Bad input, a failing model, no room, a reader that stalls, and shutdown.

#include <algorithm>
#include <cmath>
#include <optional>

#include "runtime/generator_core.hpp"
#include "tests/generator/support.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

Runtime runtime_with(std::int32_t workers) {
  return value_of(Runtime::create({.workers = workers}));
}

bool refuses(const Status& status, std::string_view field) {
  return status.code == Code::invalid_argument && status.message.starts_with(field);
}

TEST_CASE("bad options are refused by name") {
  WatchedModel model;
  const Runtime runtime = runtime_with(0);
  const auto refused = [&](GeneratorOptions options, std::string_view field) {
    options.vocabulary.size = small_vocabulary;
    return refuses(Generator::create(runtime, model, options).status(), field);
  };
  CHECK(refused({.max_sequences = 0}, "max_sequences"));
  CHECK(refused({.max_batch_sequences = 0}, "max_batch_sequences"));
  CHECK(refused({.max_batch_tokens = -1}, "max_batch_tokens"));
  CHECK(refused({.max_context_tokens = 1}, "max_context_tokens"));
  CHECK(refused({.max_unread_events = 0}, "max_unread_events"));
  CHECK(refused({.half_batches = true}, "half_batches"));
}

TEST_CASE("a request that cannot run is refused by name, and the context ends one that can") {
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.max_sequences = 8;
  options.max_batch_sequences = 4;
  options.max_context_tokens = 20;
  Generator generator = value_of(Generator::create(runtime_with(1), model, options));
  CHECK(refuses(generator.submit({}).status(), "prompt"));
  CHECK(refuses(generator.submit({.prompt = {small_vocabulary}}).status(), "prompt"));
  CHECK(refuses(generator.submit(endless_request(1, 20)).status(), "prompt"));
  CHECK(refuses(generator.submit({{.top_p = 2}, {1}}).status(), "top_p"));
  CHECK(refuses(generator.submit({{.n = 9}, {1}}).status(), "n"));
  CHECK(refuses(generator.submit({{.beam_width = 5}, {1}}).status(), "beam_width"));
  CHECK(generator.cancel(SequenceId{}).code == Code::not_found);

  const auto outcomes = run_together(generator, {endless_request(1, 19), short_request(2, 99, 5)});
  CHECK(outcomes[0].same_as(run_alone(short_request(1, 1, 19))));
  CHECK(outcomes[1].same_as(run_alone(short_request(2, 15, 5))));
}

TEST_CASE("a pass that fails ends its batch and no other") {
  const std::string fault = GENERATE("status", "exception", "odd exception", "too few rows",
                                     "null logits", "short stride", "device logits");
  CAPTURE(fault);
  WatchedModel model;
  std::vector<SequenceId> struck;
  model.before_forward = [&](const Batch& batch) {
    if (model.passes != 4) return Status{};
    for (const Chunk& chunk : batch.chunks) struck.push_back(chunk.sequence);
    if (fault == "exception") throw std::runtime_error("on fire");
    // NOLINTNEXTLINE(bugprone-std-exception-baseclass): a host may throw anything.
    if (fault == "odd exception") throw 7;
    return fault == "status" ? Status{Code::host_error, "on fire"} : Status{};
  };
  model.after_forward = [&](const Batch&, Logits& logits) {
    if (model.passes != 4) return;
    if (fault == "too few rows") --logits.rows;
    if (fault == "null logits") logits.data = nullptr;
    if (fault == "short stride") logits.row_stride = 5;
    if (fault == "device logits") logits.memory = Memory::device;
  };
  GeneratorOptions options = model.options();
  options.max_batch_sequences = 2;
  Generator generator = value_of(Generator::create(runtime_with(0), model, options));
  const std::vector requests{short_request(1, 9), short_request(2, 9), short_request(3, 9)};
  const std::vector<Outcome> outcomes = run_together(generator, requests);

  CHECK(struck.size() == 2);
  for (const int i : {0, 1}) {
    CHECK(outcomes[i].finish == Finish::error);
    CHECK(outcomes[i].tokens.size() == 3);
    if (fault != "device logits") CHECK(outcomes[i].status.code == Code::host_error);
    if (fault == "status" || fault == "exception") {
      CHECK(outcomes[i].status.message.ends_with("on fire"));
    }
  }
  CHECK(outcomes[2].same_as(run_alone(requests[2])));
  CHECK(model.released_each_once());
}

TEST_CASE("a NaN fails its own sequence") {
  WatchedModel model;
  model.after_forward = [&](const Batch&, Logits& logits) {
    if (model.passes == 3) const_cast<float*>(static_cast<const float*>(logits.data))[7] = NAN;
  };
  Generator generator = value_of(Generator::create(runtime_with(0), model, model.options()));
  const auto outcomes = run_together(generator, {short_request(1, 9), short_request(2, 9)});
  CHECK(outcomes[0].status.code == Code::bad_logits);
  CHECK(outcomes[1].same_as(run_alone(short_request(2, 9))));
  CHECK(model.released_each_once());
}

TEST_CASE("a model that throws from reserve or release harms only that sequence") {
  struct Touchy : WatchedModel {
    bool reserve(SequenceId sequence, std::int32_t length) override {
      if (length == 30) throw std::runtime_error("no");
      return WatchedModel::reserve(sequence, length);
    }
    void release(SequenceId sequence) override {
      WatchedModel::release(sequence);
      throw std::runtime_error("no");
    }
  } model;
  Generator generator = value_of(Generator::create(runtime_with(0), model, model.options()));
  const auto outcomes = run_together(generator, {short_request(1, 9, 25), short_request(2, 9)});
  CHECK(outcomes[0].status.message == "Model::reserve threw: no");
  CHECK(outcomes[1].same_as(run_alone(short_request(2, 9))));
  CHECK(model.released_each_once());
}

TEST_CASE("a full KV cache makes sequences wait, and ends the youngest if none can go on") {
  SimulatedOptions tight = small_model;
  tight.kv_tokens = 50;
  WatchedModel model(tight);
  Generator generator = value_of(Generator::create(runtime_with(0), model, model.options()));

  SECTION("prompts that fit one after another") {
    const std::vector requests{short_request(1, 10, 30), short_request(2, 10, 30)};
    const std::vector<Outcome> outcomes = run_together(generator, requests);
    for (const int i : {0, 1}) CHECK(outcomes[i].same_as(run_alone(requests[i])));
  }
  SECTION("a prompt that can never fit") {
    const auto outcomes = run_together(generator, {short_request(1, 5, 51), short_request(2, 5)});
    CHECK(outcomes[0].status.code == Code::busy);
    CHECK(outcomes[1].same_as(run_alone(short_request(2, 5))));
  }
  SECTION("outputs that outgrow it together") {
    const auto outcomes = run_together(generator, {short_request(1, 40), short_request(2, 40)});
    CHECK(outcomes[0].same_as(run_alone(short_request(1, 40))));
    CHECK(outcomes[1].status.code == Code::busy);
    CHECK(outcomes[1].is_start_of(run_alone(short_request(2, 40))));
  }
  CHECK(model.released_each_once());
}

TEST_CASE("a stalled reader pauses generation and leads to busy, and cancel still works") {
  constexpr int unread = 10;
  std::atomic<int> rows = 0;
  WatchedModel model;
  model.after_forward = [&](const Batch&, Logits& logits) { rows += logits.rows; };
  GeneratorOptions options = model.options();
  options.max_sequences = 3;
  options.max_unread_events = unread;
  std::optional generator = value_of(Generator::create(runtime_with(1), model, options));
  const SequenceId first = value_of(generator->submit(endless_request(1))).sequence;
  wait_until([&] { return rows >= unread; });
  const SequenceId second = value_of(generator->submit(short_request(2, 60))).sequence;
  const SequenceId third = value_of(generator->submit(short_request(3, 60))).sequence;
  CHECK(generator->submit(endless_request(4)).status().code == Code::busy);

  CHECK(generator->cancel(first).ok());
  CHECK(generator->cancel(first).ok());
  wait_until([&] { return model.releases == 1; });
  CHECK(rows == unread);
  CHECK(generator->submit(endless_request(4)).status().code == Code::busy);

  SECTION("the reader comes back") {
    Outcomes outcomes;
    receive_ends(*generator, outcomes, 3);
    CHECK(outcomes[first].status.code == Code::cancelled);
    CHECK(outcomes[first].is_start_of(run_alone(short_request(1, unread))));
    CHECK(outcomes[second].same_as(run_alone(short_request(2, 60))));
    CHECK(outcomes[third].same_as(run_alone(short_request(3, 60))));
    CHECK(generator->cancel(first).code == Code::not_found);
    CHECK(generator->submit(endless_request(4)).ok());
  }
  SECTION("it never does") {}
  generator.reset();
  CHECK(model.released_each_once());
}

TEST_CASE("cancelled long prompts do not pile up for preprocessors that never come") {
  WatchedModel model;
  const auto executor = std::make_shared<ManualExecutor>();
  GeneratorCore generator(executor,
                          must(actors::StepLoop::create(executor, {model.inner->vocabulary()})),
                          model, {.own_thread = false}, nullptr);
  std::vector<Event> events;
  must(generator.submit({.prompt = {1}}));
  generator.receive(events, {});
  for (int i = 0; i < 600; ++i) {
    must(generator.cancel(must(generator.submit(endless_request(1, 10'000))).sequence));
    generator.receive(events, {});
    REQUIRE(events.at(0).status.code == Code::cancelled);
  }
  CHECK(executor->waiting() > 8);
  CHECK(executor->waiting() < 256 + 50);  // Closed sequences are bounded by `max_sequences`.
}

TEST_CASE("sequences take turns when the reader leaves room for one token") {
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.max_unread_events = 1;
  Generator generator = value_of(Generator::create(runtime_with(0), model, options));
  value_of(generator.submit(short_request(1, 1000)));
  const SequenceId younger = value_of(generator.submit(short_request(2, 5))).sequence;
  Outcomes outcomes;
  receive_ends(generator, outcomes, 1);
  CHECK(outcomes[younger].finish == Finish::length);
}

TEST_CASE("a host can wait on the descriptor alone, and it falls silent afterwards") {
  const int workers = GENERATE(0, 2);
  const bool own_thread = GENERATE(false, true);
  CAPTURE(workers, own_thread);
  WatchedModel model;
  GeneratorOptions options = model.options();
  options.own_thread = own_thread;
  options.max_batch_tokens = 16;
  Generator generator = value_of(Generator::create(runtime_with(workers), model, options));
  const int descriptor = generator.descriptor();
  CHECK_FALSE(readable(descriptor, 0));

  const Request request = short_request(1, 20, 100);
  value_of(generator.submit(request));
  Outcome outcome;
  std::vector<Event> events;
  while (outcome.finish == Finish::none) {
    REQUIRE(readable(descriptor, 60'000));
    generator.receive(events);
    for (const Event& event : events) outcome.add(event);
  }
  CHECK(outcome.same_as(run_alone(request)));
  int wake_ups = 0;
  for (; wake_ups < 10 && readable(descriptor, 5); ++wake_ups) generator.receive(events);
  CHECK(wake_ups < 10);
}

TEST_CASE("shutdown with work in flight releases every sequence") {
  const bool own_thread = GENERATE(false, true);
  const bool half_batches = GENERATE(false, true);
  const Runtime runtime = runtime_with(2);
  for (int passes = 1; passes < 12; passes += 2) {
    WatchedModel model;
    model.keeps_previous = half_batches;
    GeneratorOptions options = model.options();
    options.own_thread = own_thread;
    options.half_batches = half_batches;
    options.max_batch_sequences = 6;
    {
      Generator generator = value_of(Generator::create(runtime, model, options));
      for (int i = 0; i < 10; ++i) value_of(generator.submit(endless_request(i, 1 + 300 * i)));
      std::vector<Event> events;
      while (model.passes < passes) generator.receive(events, std::chrono::microseconds(100));
    }
    CHECK(model.released_each_once());
  }
}

}  // namespace
}  // namespace tombola::testing
