// Usage: test-simulation COUNT [FIRST_SEED]

#include <sched.h>

#include <cstdio>
#include <string>

#include "tests/reliability/scenario/allocator.hpp"
#include "tests/reliability/scenario/catalogue.hpp"
#include "tests/reliability/scenario/verdict.hpp"
#include "tests/reliability/simulation/simulated_world.hpp"

using namespace tombola::testing;

namespace {

/// With fewer, a rare fault may fail to come up.
constexpr std::uint64_t seeds_for_every_fault = 1000;
constexpr std::uint64_t seeds_per_replay = 50;

/// Returns the time on its clock, which sums up every choice that was made.
Scheduler::Time simulate(std::uint64_t seed) {
  const std::int64_t allocations = live_allocations();
  Scheduler::Time end{};
  {
    Random random(seed);
    Scheduler scheduler(random.split());
    SimulatedWorld world(scheduler, random.split());
    const std::int32_t odds = random.pick({0, 0, 0, 1000, 200, 30});
    fail_allocations(odds, random.bits());
    scheduler.run([&] { run_host(seed, world, random.bits()); });
    end = scheduler.now();
  }
  require(live_allocations() == allocations, "all memory is given back");
  return end;
}

/// One thread runs at a time, and handing over is many times quicker within a core.
void stay_on_this_core() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test.
int main(int argc, char** argv) {
  require(argc == 2 || argc == 3, "the arguments are COUNT [FIRST_SEED]");
  const std::uint64_t count = std::stoull(argv[1]);
  const std::uint64_t first = argc == 3 ? std::stoull(argv[2]) : 0;
  const Running running(Running::test);
  stay_on_this_core();
  for (const bool large_rows : {false, true}) Catalogue::get(large_rows);

  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    name_seed_on_failure(seed);
    const Scheduler::Time end = simulate(seed);
    if (seed % seeds_per_replay < 2) require(simulate(seed) == end, "a seed replays its run");
  }
  std::printf("%12llu seeds\n", static_cast<unsigned long long>(count));
  const bool saw_all = report_seen();
  return saw_all || count < seeds_for_every_fault ? 0 : 1;
}
