// The simulation's scenarios on the real actors, from many host threads at once.
// Usage: test-stress SCENARIOS_PER_THREAD

#include <string>
#include <thread>

#include "actors/step/batch.hpp"
#include "tests/reliability/scenario/allocator.hpp"
#include "tests/reliability/scenario/catalogue.hpp"
#include "tests/reliability/scenario/verdict.hpp"
#include "tests/reliability/scenario/world.hpp"
#include "tests/support/process.hpp"

using namespace tombola;
using namespace tombola::testing;

namespace {

constexpr std::uint64_t host_threads = 8;

/// CAF cannot start without memory, and does so on its new threads.
constexpr std::int32_t allocations_to_start = 300;

class RealThread final : public Thread {
 public:
  explicit RealThread(std::function<void()> function)
      : thread_([function = std::move(function)] {
          const Running running(Running::test);
          function();
        }) {}

 private:
  std::jthread thread_;
};

class RealWorld final : public World {
 public:
  explicit RealWorld(std::int32_t workers)
      : executor_(actors::make_executor({.workers = workers, .trace_spans = 256})) {}

  bool simulated() const override { return false; }
  std::shared_ptr<actors::Executor> executor() override { return executor_; }
  std::unique_ptr<actors::ForwardMailbox> spawn_forward(actors::ForwardActor& actor) override {
    return actors::spawn_forward_actor(actor);
  }
  std::unique_ptr<Thread> start(std::function<void()> function) override {
    return std::make_unique<RealThread>(std::move(function));
  }

 private:
  std::shared_ptr<actors::Executor> executor_;
};

/// Being freed ends only if all of the meeting's members are being freed at once.
class Attendee final : public Processor {
 public:
  Attendee(std::atomic<std::int32_t>& arrived, std::int32_t size)
      : arrived_(arrived), size_(size) {}
  Attendee(const Attendee&) = delete;
  Attendee& operator=(const Attendee&) = delete;
  ~Attendee() override {
    ++arrived_;
    require(comes_true([this] { return arrived_ == size_; }), "the pool keeps its size");
  }

  void accept(Token /*token*/) override {}
  void fill_mask(std::span<std::int32_t> /*mask*/) override {}

 private:
  std::atomic<std::int32_t>& arrived_;
  std::int32_t size_;
};

/// Sends that many messages, with tasks that end only if as many threads run them at once.
template <class Message>
void hold_meeting(actors::Executor& executor, std::int32_t size) {
  std::atomic<std::int32_t> arrived = 0;
  const auto inbox = std::make_shared<actors::Inbox>(executor.tracer());
  inbox->make_room(size);
  std::vector<actors::Task> tasks(size);
  for (actors::Task& task : tasks) {
    task.kind = actors::TaskKind::dispose;
    task.request = std::make_unique<actors::NewRequest>();
    task.request->request.processor = std::make_shared<Attendee>(arrived, size);
    const auto batch = std::make_shared<actors::TaskBatch>(1, inbox);
    batch->put(0, task);
    batch->offer(1);
    require(executor.send(Message{batch}), "a message can be sent");
  }
  for (std::int32_t replies = 0; replies < size; std::this_thread::yield()) {
    if (inbox->take()) ++replies;
  }
}

void check_pool(actors::Executor& executor) {
  if (executor.workers() == 0) return;
  hold_meeting<actors::Plan>(executor, executor.workers());
  hold_meeting<actors::Dispose>(executor, 2);
}

void run_hosts(std::int32_t workers, std::int32_t allocation_odds, std::uint64_t scenarios) {
  RealWorld world(workers);
  fail_allocations(allocation_odds, workers, allocations_to_start);
  std::vector<std::unique_ptr<Thread>> hosts(host_threads);
  for (std::uint64_t host = 0; host < host_threads; ++host) {
    hosts[host] = world.start([=, &world] {
      Random random(mix(mix(host, workers), allocation_odds));
      for (std::uint64_t i = 0; i < scenarios; ++i) {
        const std::uint64_t choice = random.bits();
        run_host(choice, world, random.bits());
        static_cast<void>(world.executor()->observer().stats());
      }
    });
  }
  hosts.clear();
  fail_allocations(0, 0);
  require(world.executor()->observer().stats().live_sequences == 0, "no sequence is left");
  check_pool(*world.executor());
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test.
int main(int argc, char** argv) {
  require(argc == 2, "the argument is SCENARIOS_PER_THREAD");
  const std::uint64_t scenarios = std::stoull(argv[1]);
  const Running running(Running::test);
  for (const std::int32_t allocation_odds : {0, 300}) {
    for (const std::int32_t workers : {0, 1, 4}) run_hosts(workers, allocation_odds, scenarios);
  }
  return report_seen() ? 0 : 1;
}
