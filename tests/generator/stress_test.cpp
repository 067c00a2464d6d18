// Random arrivals and cancels on real threads, in both ways of embedding. Catch2's assertions are
// for one thread, so the others only gather what happened.

#include <algorithm>
#include <future>
#include <random>
#include <thread>

#include "tests/generator/support.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"
#include "tombola/sampler.hpp"

namespace tombola::testing {
namespace {

constexpr int kinds_of_request = 60;
constexpr int threads = 4;
constexpr int requests_per_thread = 150;

const Outcome& alone(int kind) {
  static const std::vector<Outcome> outcomes = [] {
    std::vector<Outcome> all(kinds_of_request);
    for (int i = 0; i < kinds_of_request; ++i) all[i] = run_alone(varied_request(i));
    return all;
  }();
  return outcomes[kind];
}

struct Sent {
  SequenceId sequence{};
  int kind = 0;
  bool cancelled = false;
};

/// Returns how many were cut short.
int check_outcomes(const std::vector<Sent>& sent, const Outcomes& outcomes) {
  int cut_short = 0;
  for (const Sent& each : sent) {
    const Outcome& outcome = outcomes.at(each.sequence);
    CAPTURE(each.kind, outcome.status.message);
    if (each.cancelled && outcome.status.code == Code::cancelled) {
      ++cut_short;
      CHECK(outcome.is_start_of(alone(each.kind)));
    } else {
      CHECK(outcome.same_as(alone(each.kind)));
    }
  }
  return cut_short;
}

std::vector<Sent> submit_and_cancel(Generator& generator, int seed) {
  std::mt19937 random(seed);
  std::vector<Sent> sent;
  while (sent.size() < requests_per_thread) {
    const int kind = static_cast<int>(random() % kinds_of_request);
    const Result<Admission> admission = generator.submit(varied_request(kind));
    if (admission.status().code != Code::busy) sent.push_back({value_of(admission).sequence, kind});
    if (!admission.ok() || random() % 4 == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 500));
    }
    if (!admission.ok() || random() % 3 != 0) continue;
    // A recent one: it may be waiting, running, cancelled already, or over.
    Sent& victim = sent[sent.size() - 1 - random() % std::min<std::size_t>(sent.size(), 4)];
    victim.cancelled = generator.cancel(victim.sequence).ok() || victim.cancelled;
  }
  return sent;
}

TEST_CASE("our loop under submits and cancels from several threads") {
  const auto [workers, own_thread, half_batches] = GENERATE(table<int, bool, bool>(
      {{0, false, false}, {2, false, true}, {1, true, false}, {3, true, false}, {3, true, true}}));
  CAPTURE(workers, own_thread, half_batches);
  WatchedModel model;
  model.keeps_previous = half_batches;
  GeneratorOptions options = model.options();
  options.max_sequences = 24;
  options.max_batch_sequences = 12;
  options.max_batch_tokens = 64;
  options.max_unread_events = 30;
  options.own_thread = own_thread;
  options.half_batches = half_batches;
  {
    const Runtime runtime = value_of(Runtime::create({.workers = workers}));
    Generator generator = value_of(Generator::create(runtime, model, options));
    std::vector<std::future<std::vector<Sent>>> clients(threads);
    for (int i = 0; i < threads; ++i) {
      clients[i] = std::async(std::launch::async, submit_and_cancel, std::ref(generator), i);
    }
    Outcomes outcomes;
    receive_ends(generator, outcomes, threads * requests_per_thread);
    int cut_short = 0;
    for (auto& client : clients) cut_short += check_outcomes(client.get(), outcomes);
    CHECK(cut_short > 0);
    CHECK(outcomes.size() == threads * requests_per_thread);
  }
  CHECK(model.released_each_once());
}

/// An engine that keeps its own decode loop, and now and then loses a client in mid-step.
class HostLoop {
 public:
  HostLoop(const Runtime& runtime, int seed)
      : random_(seed),
        sampler_(value_of(Sampler::create(runtime, {model_.inner->vocabulary(), max_open}))) {}

  void run() {
    while (sent.size() < requests_per_thread || !slots_.empty()) {
      while (sent.size() < requests_per_thread && slots_.size() < max_open && one_in(2)) open();
      if (!slots_.empty()) step();
    }
  }

  std::vector<Sent> sent;
  Outcomes outcomes;

 private:
  static constexpr int max_open = 10;

  struct Slot {
    std::size_t number = 0;
    std::vector<Token> input;
    std::int32_t position = 0;
  };

  bool one_in(unsigned chances) { return random_() % chances == 0; }

  void open() {
    const int kind = static_cast<int>(random_() % kinds_of_request);
    const Request request = varied_request(kind);
    const SequenceId sequence = value_of(sampler_.open(request)).sequence;
    slots_[sequence] = {sent.size(), request.prompt};
    sent.push_back({sequence, kind});
  }

  void step() {
    std::vector<Chunk> chunks;
    std::vector<Row> rows;
    for (const auto& [sequence, slot] : slots_) {
      if (!rows.empty() && one_in(5)) continue;
      chunks.push_back({sequence, slot.position, slot.input, true});
      rows.push_back({sequence, static_cast<std::int32_t>(rows.size())});
    }
    const Step step{value_of(model_.forward({chunks})), rows};
    std::vector<Event> events;
    if (one_in(2)) {
      must(sampler_.sample(step, events));
      for (const Event& event : events) take(event);
      return;
    }
    must(sampler_.post(step));
    if (one_in(4)) close(rows[random_() % rows.size()].sequence, /*cancelled=*/true);
    for (std::size_t heard = 0; heard < rows.size(); heard += events.size()) {
      sampler_.receive(events, std::chrono::minutes(1));
      if (events.empty()) throw std::runtime_error("a posted row got no event");
      for (const Event& event : events) take(event);
    }
  }

  void take(const Event& event) {
    const auto slot = slots_.find(event.sequence);
    if (slot == slots_.end()) return;
    outcomes[event.sequence].add(event);
    if (event.finish != Finish::none) return close(event.sequence, /*cancelled=*/false);
    slot->second.position += static_cast<std::int32_t>(slot->second.input.size());
    slot->second.input = {event.token.value()};
  }

  void close(SequenceId sequence, bool cancelled) {
    must(sampler_.close(sequence));
    model_.release(sequence);
    sent[slots_.at(sequence).number].cancelled = cancelled;
    if (cancelled) outcomes[sequence].status.code = Code::cancelled;
    slots_.erase(sequence);
  }

  std::mt19937 random_;
  WatchedModel model_;
  Sampler sampler_;
  std::map<SequenceId, Slot> slots_;
};

TEST_CASE("several hosts' loops on one runtime") {
  const int workers = GENERATE(0, 1, 3);
  CAPTURE(workers);
  const Runtime runtime = value_of(Runtime::create({.workers = workers}));
  std::vector<std::future<std::unique_ptr<HostLoop>>> hosts(threads);
  for (int i = 0; i < threads; ++i) {
    hosts[i] = std::async(std::launch::async, [&runtime, i] {
      auto host = std::make_unique<HostLoop>(runtime, i);
      host->run();
      return host;
    });
  }
  for (auto& running : hosts) {
    const std::unique_ptr<HostLoop> host = running.get();
    CHECK(check_outcomes(host->sent, host->outcomes) > 0);
  }
}

}  // namespace
}  // namespace tombola::testing
