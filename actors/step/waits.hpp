#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "actors/step/device_steps.hpp"
#include "actors/step/rows.hpp"
#include "actors/step/step_loop.hpp"

namespace tombola::actors {

/// Every way in which a loop waits. While it does, it takes on the work that it is waiting for, so
/// it never waits for an actor that has not begun.
class Waits {
 public:
  /// `device` may be null.
  Waits(Dispatcher& dispatcher, Plans& plans, Rows& rows, EventBuffer& outbox, DeviceSteps* device)
      : dispatcher_(dispatcher),
        wakeup_(dispatcher.inbox().wakeup()),
        plans_(plans),
        rows_(rows),
        outbox_(outbox),
        device_(device) {}

  /// Until the sequence is at home and has no row. An earlier row's events go where they were meant
  /// to.
  void await_sequence(Slot& slot) noexcept;

  /// Until the sequence's row is over.
  void await_row(Slot& slot) noexcept;

  /// The same, but it runs no processor, and gives up once the sequence's processor has been at one
  /// task for the timeout, the time before the call included.
  void await_row(Slot& slot, std::chrono::microseconds processor_timeout) noexcept;

  /// These bring home the sequences of a device step before its launch, which takes those that are
  /// there. The first waits for all, and the second for none whose plan is late. The third waits
  /// for our own work, and refuses the rows whose processors take too long.
  void await_plans(std::span<Entry> entries) noexcept;
  void await_cheap_plans(std::span<Entry> entries) noexcept;
  void await_plans(std::span<Entry> entries, std::chrono::microseconds processor_timeout) noexcept;

  /// Until the rows that `sample` has booked are over.
  void await_sampled(std::span<const Entry> entries) noexcept;

  /// Until a posted row has its events.
  void await_posted(std::chrono::microseconds timeout) noexcept;

  /// See `StepLoop::wait`, `StepLoop::pause` and `StepLoop::wake`.
  void await_news(std::chrono::microseconds timeout) noexcept;
  Pause pause() noexcept;
  void wake() noexcept;

  /// Ends a call from the host: starts the plans, and leaves the descriptor readable if there is
  /// work for `receive`.
  void before_returning() noexcept;

 private:
  template <class Done, class Claim>
  void work_until(Done done, Claim claim) noexcept;
  template <class Done>
  void poll_until(Done done, std::chrono::microseconds timeout) noexcept;
  template <class Test>
  void await_sequences(std::span<Entry> entries, Test test) noexcept;

  void seek_masks(std::span<Entry> entries) noexcept;
  void start_rows() noexcept;
  void sleep(std::chrono::nanoseconds timeout, bool spin_first) noexcept;
  bool sleep_for_processor(const Slot& carrier, std::chrono::microseconds timeout) noexcept;
  bool claim_for(Slot& slot) noexcept;
  bool device_busy() const { return device_ != nullptr && device_->in_flight(); }

  Dispatcher& dispatcher_;
  Wakeup& wakeup_;
  Plans& plans_;
  Rows& rows_;
  EventBuffer& outbox_;
  DeviceSteps* device_;
  std::int64_t paused_since_ns_ = 0;  ///< 0 unless the last `pause` found no news.
  std::atomic<bool> woken_ = false;   ///< Since the last `await_news`.
  /// Since the last `await_posted`, which then leaves the descriptor readable once more: the caller
  /// may have looked for what `wake` announced just before it came.
  std::atomic<bool> wake_unseen_ = false;
};

}  // namespace tombola::actors
