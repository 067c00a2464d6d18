#include "actors/step/waits.hpp"

#include <algorithm>
#include <thread>

#include "actors/step/costs.hpp"
#include "actors/system/stopwatch.hpp"
#include "protocol/failure.hpp"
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

void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// The sequences that a row waits for: its own, or all the beams of its group.
std::span<Slot* const> awaited_by(Slot* const& slot) {
  const bool waits_for_group = slot->beams && slot->row_state() != RowState::none;
  return waits_for_group ? std::span(slot->beams->members) : std::span(&slot, 1);
}

/// The task on a processor thread that this sequence's row waits for, if there is one.
const Slot* awaited_processor_task(Slot* slot) {
  for (const Slot* member : awaited_by(slot)) {
    const Slot* carrier = member->carrier;
    if (carrier != nullptr && carrier->dispatch.queue == Queue::processors) return carrier;
  }
  return nullptr;
}

/// Refuses a sequence's row. A search takes a step whole, or not at all.
void refuse_as_late(std::span<Entry> entries, const Slot& late) {
  for (Entry& entry : entries) {
    if (entry.slot == nullptr) continue;
    if (entry.slot != &late && (!late.beams || entry.slot->beams != late.beams)) continue;
    entry.slot = nullptr;
    entry.refusal = processor_timed_out();
  }
}

}  // namespace

/// Takes in replies until `done`. While none comes it draws unclaimed rows, then does the work that
/// `claim` finds, and sleeps only if there is neither.
template <class Done, class Claim>
void Waits::work_until(Done done, Claim claim) noexcept {
  while (!done()) {
    rows_.collect();
    start_rows();
    if (done() || rows_.help() || claim()) continue;
    wakeup_.lower();
    if (!rows_.collect()) sleep(longest_wait, true);
  }
}

/// The same with a timeout. It blocks on neither the device nor a plan, and so returns in time.
template <class Done>
void Waits::poll_until(Done done, microseconds timeout) noexcept {
  const Stopwatch stopwatch;
  const nanoseconds limit = std::clamp<microseconds>(timeout, {}, longest_wait);
  for (;;) {
    wakeup_.lower();
    rows_.collect();
    while (device_ != nullptr && device_->oldest_finished()) device_->complete_oldest();
    start_rows();
    if (done()) return;
    const bool helped = rows_.help();
    const nanoseconds elapsed(stopwatch.elapsed_ns());
    if (elapsed >= limit) return;
    if (helped) continue;
    plans_.start();
    if (!device_busy()) {
      sleep(limit - elapsed, outbox_.has_promises());
    } else if (elapsed < device_spin) {
      std::this_thread::yield();
    } else {
      wakeup_.wait(std::min<nanoseconds>(limit - elapsed, device_nap));
    }
  }
}

void Waits::await_sequence(Slot& slot) noexcept {
  work_until([&] { return slot.row_state() == RowState::none && slot.at_home(); },
             [&] { return claim_for(slot); });
}

void Waits::await_row(Slot& slot) noexcept {
  work_until([&] { return slot.row_state() == RowState::none; }, [&] { return claim_for(slot); });
}

void Waits::await_row(Slot& slot, microseconds processor_timeout) noexcept {
  const auto is_over = [&] { return slot.row_state() == RowState::none; };
  do {
    work_until([&] { return is_over() || awaited_processor_task(&slot) != nullptr; },
               [&] { return claim_for(slot); });
  } while (!is_over() && sleep_for_processor(*awaited_processor_task(&slot), processor_timeout));
}

/// Every plan that nobody has begun is made before any is waited for.
template <class Test>
void Waits::await_sequences(std::span<Entry> entries, Test test) noexcept {
  const auto is_awaited = [&](const Slot* slot) {
    return slot != nullptr && !slot->at_home() && test(*slot);
  };
  for (const Entry& entry : entries) {
    if (is_awaited(entry.slot)) rows_.claim(*entry.slot);
  }
  for (const Entry& entry : entries) {
    if (is_awaited(entry.slot)) await_sequence(*entry.slot);
  }
}

void Waits::await_plans(std::span<Entry> entries) noexcept {
  // A sequence that is away learns of its draft only once it is back.
  for (int round = 0; round < 2; ++round) {
    seek_masks(entries);
    await_sequences(entries, [](const Slot&) { return true; });
  }
}

void Waits::await_cheap_plans(std::span<Entry> entries) noexcept {
  await_sequences(entries,
                  [&](const Slot& slot) { return plans_.state_of(slot) != PlanState::late; });
  seek_masks(entries);
}

void Waits::await_plans(std::span<Entry> entries, microseconds processor_timeout) noexcept {
  seek_masks(entries);
  await_sequences(entries, [](const Slot& slot) { return !slot.has_processor; });
  for (const Entry& entry : entries) {
    while (entry.slot != nullptr && !plans_.seek_masks(*entry.slot)) {
      if (!sleep_for_processor(*entry.slot->carrier, processor_timeout)) {
        refuse_as_late(entries, *entry.slot);
      }
    }
  }
}

void Waits::await_sampled(std::span<const Entry> entries) noexcept {
  work_until([&] { return outbox_.sampled_rows_left() == 0; },
             [&] {
               bool any = false;
               for (const Entry& entry : entries) {
                 if (entry.slot == nullptr || entry.slot->row_state() == RowState::none) continue;
                 any = claim_for(*entry.slot) || any;
               }
               return any;
             });
}

void Waits::await_posted(microseconds timeout) noexcept {
  poll_until([&] { return outbox_.has_posted(); }, timeout);
  if (wake_unseen_.exchange(false)) wakeup_.raise();
}

void Waits::await_news(microseconds timeout) noexcept {
  poll_until(
      [&] {
        const bool woken = woken_.exchange(false);
        return rows_.take_arrivals() || woken || outbox_.has_posted();
      },
      timeout);
}

Pause Waits::pause() noexcept {
  const std::int64_t now = now_ns();
  if (paused_since_ns_ == 0) paused_since_ns_ = now;
  const nanoseconds elapsed(now - paused_since_ns_);
  if (wakeup_.raised() || outbox_.has_posted() || rows_.has_queued() ||
      (device_busy() && device_->oldest_finished())) {
    paused_since_ns_ = 0;
    if (outbox_.has_promises()) dispatcher_.meter().host_blocked_ns.add(elapsed.count());
    return Pause::none;
  }
  if (!device_busy()) {
    return outbox_.has_promises() && elapsed.count() < costs::spin_ns ? Pause::poll : Pause::sleep;
  }
  if (elapsed >= device_spin && device_->watch()) return Pause::sleep;
  std::this_thread::yield();
  return Pause::poll;
}

void Waits::wake() noexcept {
  woken_.store(true);
  wake_unseen_.store(true);
  wakeup_.raise();
}

TOMBOLA_STEP_PATH void Waits::before_returning() noexcept {
  plans_.start();
  if (!wakeup_.watched()) return;
  // With no thread to watch the device, only polling can notice the end of its step.
  const bool device_due = device_busy() && (!device_->watching() || device_->oldest_finished());
  if (device_due || outbox_.has_posted() || rows_.has_queued() || wake_unseen_.load()) {
    wakeup_.raise();
  }
}

void Waits::seek_masks(std::span<Entry> entries) noexcept {
  for (const Entry& entry : entries) {
    if (entry.slot != nullptr) plans_.seek_masks(*entry.slot);
  }
}

void Waits::start_rows() noexcept {
  if (device_ != nullptr) device_->launch_queued();
  rows_.start();
}

/// Waits for the wake-up to be raised. Spinning saves a step the time that waking takes.
void Waits::sleep(nanoseconds timeout, bool spin_first) noexcept {
  const Stopwatch stopwatch;
  const std::int64_t spin_ns = spin_first ? std::min(costs::spin_ns, timeout.count()) : 0;
  while (!wakeup_.raised() && stopwatch.elapsed_ns() < spin_ns) relax_core();
  wakeup_.wait(timeout - nanoseconds(spin_ns));
}

/// Waits for any reply. False if the carrier has been away for the whole timeout.
bool Waits::sleep_for_processor(const Slot& carrier, microseconds timeout) noexcept {
  wakeup_.lower();
  if (rows_.collect()) return true;
  const nanoseconds left = std::clamp<microseconds>(timeout, {}, longest_wait) -
                           nanoseconds(now_ns() - carrier.dispatch.sent_ns);
  if (left.count() <= 0) return false;
  sleep(left, true);
  return true;
}

/// Does one piece of the work that the sequence or its row waits for, if this thread can.
bool Waits::claim_for(Slot& slot) noexcept {
  Slot* const alone = &slot;
  for (Slot* member : awaited_by(alone)) {
    if (member->row_state() == RowState::on_device) {
      device_->complete_oldest();
      return true;
    }
    if (rows_.claim(*member)) return true;
  }
  return false;
}

}  // namespace tombola::actors
