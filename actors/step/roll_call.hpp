#pragma once

#include <chrono>
#include <span>

#include "actors/step/waiter.hpp"

namespace tombola::actors {

/// Brings home the sequences of a device step before its launch, which takes those that are there.
class RollCall {
 public:
  RollCall(Dispatcher& dispatcher, Waiter& waiter, std::span<Entry> entries)
      : dispatcher_(dispatcher), waiter_(waiter), entries_(entries) {}

  /// For a caller that is going to wait for every row.
  void await_all() noexcept;

  /// For a step whose other rows can be launched later.
  void await_ready() noexcept;

  /// For a step that must be whole in its stream now. It waits for our own work, and refuses the
  /// rows whose processors take too long.
  void await_or_refuse(std::chrono::microseconds processor_timeout) noexcept;

 private:
  template <class Test>
  void await(Test test) noexcept;
  void seek_masks() noexcept;
  void refuse(const Slot& late) noexcept;

  Dispatcher& dispatcher_;
  Waiter& waiter_;
  std::span<Entry> entries_;
};

}  // namespace tombola::actors
