#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "actors/step/device_steps.hpp"
#include "actors/step/dispatcher.hpp"

namespace tombola::actors {

/// Every way in which a loop waits. While it does, it takes on the work that it is waiting for, so
/// it never waits for an actor that has not begun.
class Waiter {
 public:
  /// `device` may be null.
  Waiter(Dispatcher& dispatcher, DeviceSteps* device) : dispatcher_(dispatcher), device_(device) {}

  /// Until the slot's row is over. Its events go where they were meant to.
  void for_row(Slot& slot) noexcept;

  /// Until the slot's row is over and its task is at home.
  void for_task(Slot& slot) noexcept;

  /// These run no processor, and give up once the slot's has been at one piece of work for the
  /// timeout, the time before the call included. The second waits until `Dispatcher::seek_masks`
  /// holds.
  void for_row(Slot& slot, std::chrono::microseconds processor_timeout) noexcept;
  bool for_masks(Slot& slot, std::chrono::microseconds processor_timeout) noexcept;

  /// Until the rows that `sample` has booked are over.
  void for_sampled(std::span<const Entry> entries) noexcept;

  /// Until a posted row has its events.
  void for_posted(std::chrono::microseconds timeout) noexcept;

  /// See `StepLoop::wait` and `StepLoop::wake`.
  void for_news(std::chrono::microseconds timeout) noexcept;
  void wake() noexcept;

  /// Ends a call from the host: starts the plans, and leaves the descriptor readable if there is
  /// work for `receive`.
  void before_returning() noexcept;

 private:
  template <class Done, class Claim>
  void work_until(Done done, Claim claim) noexcept;
  template <class Done>
  void poll_until(Done done, std::chrono::microseconds timeout) noexcept;

  void start_rows() noexcept;
  void catch_up() noexcept;
  const Slot* with_processor(Slot& slot) noexcept;
  bool pause_for(const Slot& carrier, std::chrono::microseconds timeout) noexcept;
  bool claim_for(Slot& slot) noexcept;
  bool device_busy() const { return device_ != nullptr && device_->in_flight(); }

  Dispatcher& dispatcher_;
  DeviceSteps* device_;
  std::atomic<bool> woken_ = false;  ///< Since the last `for_news`.
  /// Since the last `for_posted`, which then leaves the descriptor readable once more: the caller
  /// may have looked for what `wake` announced just before it came.
  std::atomic<bool> wake_unseen_ = false;
};

}  // namespace tombola::actors
