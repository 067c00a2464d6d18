#pragma once

#include <atomic>
#include <chrono>

#include "tests/reliability/scenario/allocator.hpp"
#include "tests/reliability/scenario/verdict.hpp"

namespace tombola::testing {

using Clock = std::chrono::steady_clock;

/// What the library does with one host's model, processors and device, taken together.
class Callbacks {
 public:
  /// Lives while the library is in the host's code. `in_use` belongs to the object that is called.
  class Call {
   public:
    Call(Callbacks& callbacks, bool& in_use) : callbacks_(callbacks), in_use_(in_use) {
      require(!callbacks.over_.load(relaxed), "nothing is called after the shutdown");
      require(!std::exchange(in_use, true), "a model or a processor has one call at a time");
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      in_use_ = false;
      callbacks_.note_return();
    }

   private:
    Running running_{Running::test};
    Callbacks& callbacks_;
    bool& in_use_;
  };

  void note_return() { last_return_.store(Clock::now(), relaxed); }

  /// Runs the shutdown. It may wait for the host's code, which cannot be interrupted, and for
  /// nothing else. Only a simulated clock can show that.
  template <class Shutdown>
  void check_shutdown(bool simulated, Shutdown shutdown) {
    note_return();
    in_library(shutdown);
    over_.store(true, relaxed);
    const Clock::duration unexplained = Clock::now() - last_return_.load(relaxed);
    require(!simulated || unexplained < std::chrono::milliseconds(100), "shutdown is prompt");
    require(live_processors.load() == 0, "shutdown lets go of every processor");
  }

  std::atomic<std::int32_t> live_processors = 0;

 private:
  static constexpr std::memory_order relaxed = std::memory_order_relaxed;

  std::atomic<Clock::time_point> last_return_;
  std::atomic<bool> over_ = false;
};

}  // namespace tombola::testing
