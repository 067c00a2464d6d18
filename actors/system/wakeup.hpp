#pragma once

#include <atomic>
#include <chrono>

namespace tombola::actors {

/// A flag that any thread raises and one thread waits for. Raising it makes a system call only if
/// that thread is asleep or has asked for the descriptor.
///
/// The waiter lowers it, then looks for work, then waits. It may be woken for nothing.
class Wakeup {
 public:
  /// Throws `std::system_error` if the process is out of descriptors.
  Wakeup();
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup();

  void raise() noexcept;
  void lower() noexcept;
  bool raised() const noexcept { return raised_.load(); }

  /// Sleeps until the flag is raised, for at most `timeout`.
  void wait(std::chrono::nanoseconds timeout) noexcept;

  /// From now on it polls as readable while the flag is raised.
  int descriptor() noexcept;
  bool watched() const noexcept { return watched_.load(); }

 private:
  int descriptor_;
  std::atomic<bool> raised_ = false;
  std::atomic<bool> asleep_ = false;
  std::atomic<bool> watched_ = false;
};

}  // namespace tombola::actors
