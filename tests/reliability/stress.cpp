// The simulation's scenarios on the real actors, from many host threads at once.
// Usage: test-stress SCENARIOS_PER_THREAD

#include <string>
#include <thread>

#include "actors/system/actor_pool.hpp"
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
  std::unique_ptr<actors::ForwardMailbox> spawn_forward(actors::ForwardLoop& loop) override {
    return actors::spawn_forward_actor(loop);
  }
  std::unique_ptr<Thread> start(std::function<void()> function) override {
    return std::make_unique<RealThread>(std::move(function));
  }

 private:
  std::shared_ptr<actors::Executor> executor_;
};

/// Its visits end only if all of them are under way at once.
class Meeting final : public actors::Job {
 public:
  explicit Meeting(std::int32_t size) : size_(size) {}

  void prepare() noexcept override { attend(); }
  void sample() noexcept override { attend(); }

  void await_all() const {
    require(comes_true([this] { return arrived_ == size_; }), "the pool keeps its size");
  }

 private:
  void attend() {
    ++arrived_;
    await_all();
  }

  std::int32_t size_;
  std::atomic<std::int32_t> arrived_ = 0;
};

void check_pool(actors::Executor& executor) {
  if (executor.workers() == 0) return;
  const auto samplers = std::make_shared<Meeting>(executor.workers());
  executor.send_samplers(samplers, executor.workers());
  samplers->await_all();
  const auto preprocessors = std::make_shared<Meeting>(2);
  for (int i = 0; i < 2; ++i) executor.send_preprocessor(preprocessors);
  preprocessors->await_all();
}

void run_hosts(std::int32_t workers, std::int32_t allocation_odds, std::uint64_t scenarios) {
  RealWorld world(workers);
  fail_allocations(allocation_odds, workers, allocations_to_start);
  std::vector<std::unique_ptr<Thread>> hosts(host_threads);
  for (std::uint64_t host = 0; host < host_threads; ++host) {
    hosts[host] = world.start([=, &world] {
      Random random(mix(mix(host, workers), allocation_odds));
      for (std::uint64_t i = 0; i < scenarios; ++i) {
        (random.one_in(2) ? run_own_loop : run_generator)(world, random.bits());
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
