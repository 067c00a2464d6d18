#include "actors/step/waiter.hpp"

#include <algorithm>
#include <thread>

#include "actors/step/beam_group.hpp"
#include "actors/system/stopwatch.hpp"
#include "actors/system/wakeup.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {
namespace {

using std::chrono::microseconds;
using std::chrono::nanoseconds;

/// Keeps a timeout within the range of nanoseconds.
constexpr std::chrono::hours longest_wait{24 * 365};

/// The device is polled, as CUDA's own waits do, for about as long as a forward pass can take.
/// After that, a little latency matters less than the core.
constexpr std::chrono::milliseconds device_spin{20};
constexpr microseconds device_nap{200};

/// A beam's row waits for its whole group.
std::span<Slot* const> awaited_by(Slot* const& slot) {
  const bool waits_for_group = slot->group && slot->row_state != RowState::none;
  return waits_for_group ? slot->group->members() : std::span(&slot, 1);
}

}  // namespace

template <class Done, class Claim>
void Waiter::work_until(Done done, Claim claim) noexcept {
  while (!done()) {
    dispatcher_.collect();
    start_rows();
    if (done() || dispatcher_.help() || claim()) continue;
    dispatcher_.wakeup().lower();
    if (!dispatcher_.collect()) dispatcher_.pause(longest_wait, true);
  }
}

template <class Done>
void Waiter::poll_until(Done done, microseconds timeout) noexcept {
  const Stopwatch stopwatch;
  const nanoseconds limit = std::clamp<microseconds>(timeout, {}, longest_wait);
  for (;;) {
    dispatcher_.wakeup().lower();
    catch_up();
    if (done()) return;
    const bool helped = dispatcher_.help();
    const nanoseconds elapsed(stopwatch.elapsed_ns());
    if (elapsed >= limit) return;
    if (helped) continue;
    dispatcher_.start_plans();
    if (!device_busy()) {
      dispatcher_.pause(limit - elapsed, dispatcher_.outbox().has_promises());
    } else if (elapsed < device_spin) {
      std::this_thread::yield();
    } else {
      dispatcher_.wakeup().wait(std::min<nanoseconds>(limit - elapsed, device_nap));
    }
  }
}

void Waiter::for_row(Slot& slot) noexcept {
  work_until([&] { return slot.row_state == RowState::none; }, [&] { return claim_for(slot); });
}

void Waiter::for_task(Slot& slot) noexcept {
  work_until([&] { return slot.row_state == RowState::none && slot.task; },
             [&] { return claim_for(slot); });
}

void Waiter::for_row(Slot& slot, microseconds processor_timeout) noexcept {
  const Slot* busy = nullptr;
  do {
    work_until(
        [&] {
          return slot.row_state == RowState::none || (busy = with_processor(slot)) != nullptr;
        },
        [&] { return claim_for(slot); });
  } while (slot.row_state != RowState::none && busy != nullptr &&
           pause_for(*busy, processor_timeout));
}

bool Waiter::for_masks(Slot& slot, microseconds processor_timeout) noexcept {
  while (!dispatcher_.seek_masks(slot)) {
    if (!pause_for(dispatcher_.table()[slot.carrier], processor_timeout)) return false;
  }
  return true;
}

void Waiter::for_sampled(std::span<const Entry> entries) noexcept {
  work_until([&] { return dispatcher_.outbox().sampled_rows_left() == 0; },
             [&] {
               bool any = false;
               for (const Entry& entry : entries) {
                 if (entry.slot == nullptr || entry.slot->row_state == RowState::none) continue;
                 any = claim_for(*entry.slot) || any;
               }
               return any;
             });
}

void Waiter::for_posted(microseconds timeout) noexcept {
  poll_until([&] { return dispatcher_.outbox().has_posted(); }, timeout);
  if (wake_unseen_.exchange(false)) dispatcher_.wakeup().raise();
}

void Waiter::for_news(microseconds timeout) noexcept {
  poll_until(
      [&] {
        const bool woken = woken_.exchange(false);
        return dispatcher_.take_arrivals() || woken || dispatcher_.outbox().has_posted();
      },
      timeout);
}

void Waiter::wake() noexcept {
  woken_.store(true);
  wake_unseen_.store(true);
  dispatcher_.wakeup().raise();
}

TOMBOLA_STEP_PATH void Waiter::before_returning() noexcept {
  dispatcher_.start_plans();
  if (!dispatcher_.wakeup().watched()) return;
  // With no thread to watch the device, only polling can notice the end of its step.
  const bool device_due = device_busy() && (!device_->watching() || device_->oldest_finished());
  if (device_due || dispatcher_.outbox().has_posted() || dispatcher_.has_rows_to_start() ||
      wake_unseen_.load()) {
    dispatcher_.wakeup().raise();
  }
}

void Waiter::start_rows() noexcept {
  if (device_ != nullptr) device_->launch_parked();
  dispatcher_.start_rows();
}

void Waiter::catch_up() noexcept {
  dispatcher_.collect();
  while (device_ != nullptr && device_->oldest_finished()) device_->complete_oldest();
  start_rows();
}

/// The slot that is away with a processor and that this one's row waits for, if there is one.
const Slot* Waiter::with_processor(Slot& slot) noexcept {
  Slot* const alone = &slot;
  for (const Slot* member : awaited_by(alone)) {
    if (member->away_for == TaskKind::none) continue;
    const Slot& carrier = dispatcher_.table()[member->carrier];
    if (carrier.queue == Queue::processors) return &carrier;
  }
  return nullptr;
}

/// Waits for any task to come back. False if the carrier's has been away for the whole timeout.
bool Waiter::pause_for(const Slot& carrier, microseconds timeout) noexcept {
  dispatcher_.wakeup().lower();
  if (dispatcher_.collect()) return true;
  const nanoseconds left =
      std::clamp<microseconds>(timeout, {}, longest_wait) - nanoseconds(now_ns() - carrier.sent_ns);
  if (left.count() <= 0) return false;
  dispatcher_.pause(left, true);
  return true;
}

bool Waiter::claim_for(Slot& slot) noexcept {
  Slot* const alone = &slot;
  for (Slot* member : awaited_by(alone)) {
    if (member->row_state == RowState::on_device) {
      device_->complete_oldest();
      return true;
    }
    if (dispatcher_.claim(*member)) return true;
  }
  return false;
}

}  // namespace tombola::actors
