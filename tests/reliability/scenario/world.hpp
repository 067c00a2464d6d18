#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "actors/forward.hpp"

namespace tombola::testing {

/// Joins when it is destroyed.
class Thread {
 public:
  virtual ~Thread() = default;
};

/// Where a scenario runs: on simulated threads and a simulated clock, or on the real ones.
class World {
 public:
  virtual ~World() = default;

  virtual bool simulated() const = 0;
  virtual std::shared_ptr<actors::Executor> executor() = 0;
  virtual std::unique_ptr<actors::ForwardMailbox> spawn_forward(actors::ForwardActor& actor) = 0;
  virtual std::unique_ptr<Thread> start(std::function<void()> function) = 0;

  std::chrono::nanoseconds longest_stall() const {
    return std::chrono::milliseconds(simulated() ? 4000 : 3);
  }
};

/// A host with a decode loop of its own, one that has a generator, and one that takes array steps.
/// Each makes random calls with random faults, checks every answer, and shuts down at a random
/// point.
void run_own_loop(World& world, std::uint64_t seed);
void run_generator(World& world, std::uint64_t seed);
void run_array_steps(World& world, std::uint64_t seed);

/// Runs the host that `choice` picks. Array steps have the fewest threads, and so the least share.
inline void run_host(std::uint64_t choice, World& world, std::uint64_t seed) {
  (choice % 5 == 4 ? run_array_steps : choice % 2 == 0 ? run_own_loop : run_generator)(world, seed);
}

}  // namespace tombola::testing
