#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>

#include "tests/reliability/scenario/random.hpp"
#include "tests/reliability/scenario/world.hpp"

namespace tombola::testing {

/// Threads of which one runs at a time, and their clock. The seed decides whose turn it is and how
/// much time passes, so a run repeats exactly. A turn can end wherever code reads the clock, wakes
/// another thread or sleeps: see system_calls.cpp.
class Scheduler {
 public:
  using Time = std::chrono::nanoseconds;
  static constexpr Time never = Time::max();

  explicit Scheduler(Random random);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  /// That of this thread, or null if the thread is not simulated.
  static Scheduler* current();

  /// Runs the first thread to its end. It must join those that it starts.
  void run(std::function<void()> first);

  std::unique_ptr<Thread> start(std::function<void()> function);

  Time now() const { return now_; }

  /// Lets some time pass, and perhaps another thread run.
  void tick();

  /// Lets the others run until the condition holds or the time has come.
  void wait(const std::function<bool()>& condition, Time deadline = never);

 private:
  struct Task;
  class Handle;

  Task& add(std::function<void()> function);
  Task& choose();
  void pass_turn();

  Random random_;
  Time longest_tick_;
  std::int32_t switch_odds_;
  std::int32_t pause_odds_;
  Time now_ = std::chrono::hours(1);
  std::int64_t ticks_ = 0;
  std::list<Task> tasks_;
  Task* running_ = nullptr;
};

}  // namespace tombola::testing
