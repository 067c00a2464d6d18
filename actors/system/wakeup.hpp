#pragma once

#include <atomic>
#include <chrono>
#include <functional>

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

  /// For a waiter that is an actor, and so may not sleep. After `arm` has returned true, the next
  /// `raise` calls the listener, once. False means that the flag is raised already.
  void set_listener(std::function<void()> listener) { listener_ = std::move(listener); }
  bool arm() noexcept;

  /// Returns once no thread is in the listener. The flag is not armed, and will not be again.
  void await_listener() const noexcept;

 private:
  int descriptor_;
  std::atomic<bool> raised_ = false;
  std::atomic<bool> asleep_ = false;
  std::atomic<bool> watched_ = false;
  std::atomic<bool> armed_ = false;
  std::atomic<int> in_listener_ = 0;
  std::function<void()> listener_;
};

}  // namespace tombola::actors
