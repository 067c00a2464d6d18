// The forward loop's device path, on a fake device whose memory is the host's.

#include <future>
#include <optional>
#include <random>
#include <thread>

#include "actors/forward.hpp"
#include "actors/system/executor.hpp"
#include "kernels/sequence/admission.hpp"
#include "tests/generator/support.hpp"
#include "tests/runtime/fake_device.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

/// The fake device draws at once but reports later, so its tokens can be read at any time.
class AheadModel : public WatchedModel {
 public:
  Result<Logits> forward(const Batch& batch) override {
    device->hold(false);
    std::vector<Chunk> chunks(batch.chunks.begin(), batch.chunks.end());
    for (Chunk& chunk : chunks) {
      if (chunk.device_token == nullptr) continue;
      chunk.tokens = {std::exchange(chunk.device_token, nullptr), 1};
      ++tokens_fed_ahead;
    }
    Result<Logits> logits = WatchedModel::forward({chunks});
    if (logits.ok()) logits->memory = Memory::device;
    return logits;
  }

  Token* device_tokens(std::int32_t count) override {
    tokens.resize(count);
    return lends_tokens ? tokens.data() : nullptr;
  }

  FakeDevice* device = nullptr;
  bool lends_tokens = true;
  std::vector<Token> tokens;
};

class Rig final : public actors::EventSink {
 public:
  Rig(std::int32_t workers, actors::BatchLimits limits)
      : executor(actors::make_executor({.workers = workers})) {
    const auto make_device = [this](const kernels::DeviceOptions& options) {
      auto fake = std::make_unique<FakeDevice>(options);
      model.device = fake.get();
      return Result<std::unique_ptr<kernels::DeviceBackend>>(std::move(fake));
    };
    auto steps = actors::StepLoop::create(
        executor,
        {.vocabulary = model.inner->vocabulary(), .cuda_device = 0, .make_device = make_device});
    loop.emplace(*executor, value_of(std::move(steps)), model, *this,
                 actors::ForwardOptions{limits, /*device=*/true});
  }

  std::int64_t room() const override { return 1000; }
  // NOLINTNEXTLINE(bugprone-exception-escape): a second end fails the test.
  bool push(const Event& event) noexcept override {
    outcomes[event.sequence].add(event);
    return true;
  }
  void flush() override {}

  SequenceId submit(const Request& request) {
    const Admission admission =
        value_of(kernels::make_admission(request, loop->steps().vocabulary()));
    actors::Submission submission{
        request, admission, value_of(loop->steps().reserve(request, admission.sequences.size())),
        std::make_shared<std::vector<Token>>(request.prompt)};
    submission.request.prompt.clear();
    submission.request.params.max_tokens =
        request.params.max_tokens.value_or(limits::max_history / 2);
    loop->on_submit({std::make_shared<actors::Submission>(std::move(submission))});
    return admission.sequence;
  }

  /// With `draws_lag`, a draw does not end before the next pass begins or the loop has to wait.
  void step(bool draws_lag = true) {
    model.device->hold(draws_lag);
    const bool progressed = loop->advance();
    model.device->hold(false);
    if (progressed) return;
    loop->steps().wait(std::chrono::milliseconds(100));
    if (std::chrono::steady_clock::now() > deadline_) throw std::runtime_error("the loop is stuck");
  }

  const Outcome& finish(SequenceId sequence) {
    while (outcomes[sequence].finish == Finish::none) step();
    return outcomes[sequence];
  }

  AheadModel model;
  Outcomes outcomes;
  std::shared_ptr<actors::Executor> executor;
  std::optional<actors::ForwardActor> loop;

 private:
  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::minutes(1);
};

TEST_CASE("running ahead keeps penalties and DRY exact, and wastes no row at a known end") {
  const Request request = short_request(1, 300);
  const Outcome expected = run_alone(request);
  Request without_dry = request;
  without_dry.params.dry_multiplier = 0;
  REQUIRE(run_alone(without_dry).tokens != expected.tokens);
  without_dry.params.repetition_penalty = 1;
  REQUIRE(run_alone(without_dry).tokens != expected.tokens);

  Rig rig(0, {});
  CHECK(rig.finish(rig.submit(request)).same_as(expected));
  CHECK(rig.model.tokens_fed_ahead == 299);
  CHECK(rig.model.tokens_fed == 3 + 299);
}

TEST_CASE("a sequence that turns out to have stopped wastes one row") {
  Request request = short_request(1, 300);
  request.params.stop_token_ids = {run_alone(request).tokens[5]};
  const Outcome expected = run_alone(request);
  Rig rig(0, {});
  CHECK(rig.finish(rig.submit(request)).same_as(expected));
  CHECK(rig.model.tokens_fed == 3 + std::ssize(expected.tokens));
  CHECK(rig.model.released_each_once());
}

TEST_CASE("after a failed pass, the next one waits for the draw whose logits it would overwrite") {
  Rig rig(0, {.halves = true});
  rig.model.lends_tokens = false;
  int passes = 0;
  rig.model.before_forward = [&](const Batch&) {
    rig.model.device->hold(passes < 2);
    return ++passes == 2 ? Status{Code::host_error, "a planned fault"} : Status{};
  };
  const SequenceId drawing = rig.submit(short_request(1, 5));
  rig.loop->advance();
  const SequenceId failed = rig.submit(short_request(2, 5));
  rig.loop->advance();
  REQUIRE(rig.outcomes[failed].finish == Finish::error);
  REQUIRE(rig.outcomes[drawing].tokens.empty());

  const SequenceId later = rig.submit(short_request(3, 5));
  for (int turn = 0; turn < 3; ++turn) rig.loop->advance();
  CHECK(passes == 2);
  rig.model.device->hold(false);
  CHECK(rig.finish(drawing).same_as(run_alone(short_request(1, 5))));
  CHECK(rig.finish(later).same_as(run_alone(short_request(3, 5))));
}

TEST_CASE("on a device, sequences join, stop and are cancelled at any moment") {
  const int workers = GENERATE(0, 2);
  const bool lends_tokens = GENERATE(true, false);
  const bool halves = GENERATE(false, true);
  CAPTURE(workers, lends_tokens, halves);
  Rig rig(workers, {.sequences = 10, .tokens = 40, .halves = halves});
  rig.model.lends_tokens = lends_tokens;
  const Request search{.params = {.max_tokens = 15, .beam_width = 3}, .prompt = {1, 2}};
  const SequenceId first_beam = rig.submit(search);

  std::mt19937 random(workers);
  std::vector<SequenceId> sequences;
  while (sequences.size() < 60) {
    if (random() % 2 == 0) sequences.push_back(rig.submit(varied_request(sequences.size())));
    if (random() % 8 == 0 && sequences.size() > 8) {
      rig.loop->on_cancel({sequences[sequences.size() - 1 - random() % 8]});
    }
    rig.step(random() % 4 != 0);
  }
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    const Outcome& outcome = rig.finish(sequences[i]);
    const Outcome alone = run_alone(varied_request(i));
    CAPTURE(i, outcome.status.message);
    CHECK((outcome.status.code == Code::cancelled ? outcome.is_start_of(alone)
                                                  : outcome.same_as(alone)));
  }
  WatchedModel on_host;
  Generator generator = value_of(
      Generator::create(value_of(Runtime::create({.workers = 0})), on_host, on_host.options()));
  CHECK(rig.finish(first_beam).hypotheses.at(0).tokens ==
        run_together(generator, {search})[0].hypotheses.at(0).tokens);
  CHECK(rig.model.released_each_once());
  if (!halves) CHECK((rig.model.tokens_fed_ahead > 0) == lends_tokens);
}

TEST_CASE("a device error ends the sequences that it touched, and the loop goes on") {
  const bool at_launch = GENERATE(true, false);
  Rig rig(0, {.sequences = 1});
  const SequenceId struck = rig.submit(short_request(1, 50));
  const SequenceId later = rig.submit(short_request(2, 50));
  while (rig.model.passes < 5) rig.step();
  (at_launch ? rig.model.device->next_launch : rig.model.device->next_wait) = {Code::device_error,
                                                                               "it fell off"};
  CHECK(rig.finish(struck).status.code == Code::device_error);
  CHECK(rig.finish(later).same_as(run_alone(short_request(2, 50))));
  CHECK(rig.model.released_each_once());
}

/// Stalls in the plan with that number, until `go` is set.
Request stalling(Request request, int plan, std::shared_future<void> go) {
  request.processor =
      std::make_shared<HookProcessor>([plans = 0, plan, go = std::move(go)]() mutable {
        if (++plans == plan) go.wait_for(std::chrono::minutes(2));
      });
  return request;
}

TEST_CASE("on a device, rows whose plans are late are left out, and drawn later from copies") {
  std::promise<void> go;
  const std::shared_future<void> gate = go.get_future().share();
  Rig rig(1, {.halves = GENERATE(false, true)});
  rig.model.lends_tokens = GENERATE(true, false);
  std::vector<SequenceId> stalled;
  stalled.reserve(4);
  for (int i = 0; i < 4; ++i) {
    stalled.push_back(rig.submit(stalling(short_request(i, 10), 1 + i, gate)));
  }
  for (int i = 0; i < 4; ++i) {
    while (std::ssize(rig.outcomes[stalled[i]].tokens) < i) rig.step();
  }
  const Request other = stalling(short_request(9, 50), 0, gate);
  CHECK(rig.finish(rig.submit(other)).same_as(run_alone(short_request(9, 50))));
  for (int i = 0; i < 4; ++i) CHECK(std::ssize(rig.outcomes[stalled[i]].tokens) == i);

  rig.loop->on_cancel({stalled[1]});
  go.set_value();
  CHECK(rig.finish(stalled[1]).status.code == Code::cancelled);
  for (const int i : {0, 2, 3})
    CHECK(rig.finish(stalled[i]).same_as(run_alone(short_request(i, 10))));
  CHECK(rig.model.released_each_once());
}

TEST_CASE("on a device, a late row that cannot be copied ends its own sequence") {
  std::promise<void> go;
  Rig rig(1, {});
  rig.model.device->next_copy = {Code::device_error, "out of memory"};
  const SequenceId late = rig.submit(stalling(short_request(1, 10), 2, go.get_future().share()));
  const SequenceId other = rig.submit({.params = {.seed = 1, .max_tokens = 50}, .prompt = {1}});
  CHECK(rig.finish(late).status.code == Code::device_error);
  CHECK(rig.finish(other).finish == Finish::length);
  go.set_value();
}

}  // namespace
}  // namespace tombola::testing
