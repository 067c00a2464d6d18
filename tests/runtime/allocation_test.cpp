// Counts allocations, and makes them fail.

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/generator.hpp"

namespace {

std::atomic<std::int64_t> allocations = 0;
std::atomic<std::int64_t> failing_allocation = -1;

}  // namespace

// Not inlined, or the compiler would pair a `new` with a `free` and warn.
[[gnu::noinline]] void* operator new(std::size_t size) {
  void* memory = allocations++ == failing_allocation ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace tombola::testing {
namespace {

TEST_CASE("a steady step allocates next to nothing") {
  constexpr int steps = 200;
  const Toy toy(30'000);
  const std::int32_t workers = GENERATE(0, 2);
  Sampler sampler = make_sampler(toy.vocabulary(), workers);
  const std::vector<Row> rows = open_rows(sampler, 32, {.params = {.top_k = 5}});
  const Step step{logits_of(toy.logits({})), rows};
  std::vector<Event> events;
  for (int i = 0; i < 300; ++i) must(sampler.sample(step, events));

  const std::int64_t before = allocations;
  for (int i = 0; i < steps; ++i) must(sampler.sample(step, events));
  const std::int64_t made = allocations - before;
  // Outputs grow now and then, and CAF allocates each message.
  CHECK(made <= 4 * std::ssize(rows) + 2 * workers * steps);
}

TEST_CASE("a failed allocation fails one call or request, and spoils no other token") {
  constexpr std::size_t steps = 4;
  const Toy toy(100);
  std::vector<Request> requests = mixed_requests(12, steps);
  requests.push_back({.params = {.seed = 1, .max_tokens = steps, .n = 2}});
  requests.push_back({.params = {.seed = 1, .max_tokens = steps, .beam_width = 2}});
  const Logits logits = logits_of(toy.logits({}));

  // The test's own allocations all come before the countdown.
  const auto run = [&](std::int64_t countdown, std::vector<Tokens>& outputs) {
    const auto executor = std::make_shared<ManualExecutor>();
    const auto loop = must(actors::StepLoop::create(executor, {toy.vocabulary(), 16}));
    std::vector<Request> copies = requests;
    for (Request& copy : copies) {
      if (copy.processor) copy.processor = copy.processor->fork();
    }
    outputs.assign(requests.size(), {});
    for (Tokens& output : outputs) output.reserve(steps);
    std::vector<SequenceId> firsts(requests.size());
    std::vector<Row> rows;
    rows.reserve(16);
    std::vector<Event> events;

    const std::int64_t failure = allocations + countdown;
    failing_allocation = failure;
    for (std::size_t i = 0; i < copies.size(); ++i) {
      const Result<Admission> admission = loop->open(std::move(copies[i]));
      if (!admission.ok()) continue;
      firsts[i] = admission->sequence;
      for (const SequenceId id : admission->sequences) rows.push_back({id});
    }
    for (std::size_t step = 0; step < steps;) {
      executor->run_all();
      if (!loop->sample({logits, rows}, events).ok()) continue;
      ++step;
      for (const Event& event : events) {
        const auto request = std::ranges::find(firsts, event.sequence);
        if (request == firsts.end() || !event.token) continue;
        outputs[request - firsts.begin()].push_back(*event.token);
      }
    }
    failing_allocation = -1;
    return allocations > failure;
  };

  std::vector<Tokens> expected;
  run(std::int64_t{1} << 40, expected);
  std::vector<Tokens> outputs;
  std::int64_t countdown = 0;
  for (; run(countdown, outputs); ++countdown) {
    CAPTURE(countdown);
    int cut_short = 0;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      REQUIRE(std::ranges::mismatch(outputs[i], expected[i]).in1 == outputs[i].end());
      cut_short += outputs[i].size() < expected[i].size() ? 1 : 0;
    }
    REQUIRE(cut_short <= 1);
  }
  CHECK(countdown > 100);
}

/// Gives every chunk the same row, and allocates nothing.
class FlatModel final : public Model {
 public:
  Result<Logits> forward(const Batch& batch) override {
    const auto wanted = std::ranges::count(batch.chunks, true, &Chunk::wants_logits);
    return Logits{.data = rows_.data(), .rows = static_cast<std::int32_t>(wanted)};
  }
  void release(SequenceId /*sequence*/) override {}

 private:
  std::array<float, 64> rows_{};
};

TEST_CASE("whichever allocation fails, a generator throws nothing and ends each sequence once") {
  const Runtime runtime = must(Runtime::create({.workers = 0}));
  bool reached = true;
  for (std::int64_t countdown = 0; reached; ++countdown) {
    CAPTURE(countdown);
    FlatModel model;
    Generator generator = must(Generator::create(runtime, model, {.vocabulary = {.size = 4}}));
    Request request{.params = {.max_tokens = 4, .n = 3}, .prompt = {1, 2}};
    std::vector<Event> events;
    std::vector<SequenceId> ended;
    ended.reserve(16);

    const std::int64_t failure = allocations + countdown;
    failing_allocation = failure;
    const Result<Admission> admission = generator.submit(std::move(request));
    int failed_cancels = 0;
    while (admission.ok() && !generator.cancel(admission->sequence).ok()) ++failed_cancels;
    bool first_ran_out = false;
    for (int round = 0; round < 30; ++round) {
      generator.receive(events);
      for (const Event& event : events) {
        if (event.finish != Finish::none) ended.push_back(event.sequence);
        first_ran_out |= event.finish == Finish::length && event.sequence == admission->sequence;
      }
    }
    failing_allocation = -1;
    reached = allocations > failure;

    std::ranges::sort(ended);
    REQUIRE(ended == (admission.ok() ? admission->sequences : std::vector<SequenceId>()));
    REQUIRE(failed_cancels <= 1);
    REQUIRE_FALSE(first_ran_out);
  }
}

}  // namespace
}  // namespace tombola::testing
