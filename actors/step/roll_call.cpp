#include "actors/step/roll_call.hpp"

#include "protocol/failure.hpp"

namespace tombola::actors {

/// Every plan that nobody has begun is made before any is waited for.
template <class Test>
void RollCall::await(Test test) noexcept {
  for (const Entry& entry : entries_) {
    if (entry.slot != nullptr && !entry.slot->task && test(*entry.slot)) {
      dispatcher_.claim(*entry.slot);
    }
  }
  for (const Entry& entry : entries_) {
    if (entry.slot != nullptr && !entry.slot->task && test(*entry.slot)) {
      waiter_.for_task(*entry.slot);
    }
  }
}

void RollCall::await_all() noexcept {
  // A sequence that is away learns of its draft only once it is back.
  for (int round = 0; round < 2; ++round) {
    seek_masks();
    await([](const Slot&) { return true; });
  }
}

void RollCall::await_ready() noexcept {
  await([&](const Slot& slot) { return dispatcher_.ready(slot); });
  seek_masks();
}

void RollCall::await_or_refuse(std::chrono::microseconds processor_timeout) noexcept {
  seek_masks();
  await([](const Slot& slot) { return !slot.has_processor; });
  for (const Entry& entry : entries_) {
    if (entry.slot != nullptr && !waiter_.for_masks(*entry.slot, processor_timeout)) {
      refuse(*entry.slot);
    }
  }
}

void RollCall::seek_masks() noexcept {
  for (const Entry& entry : entries_) {
    if (entry.slot != nullptr) dispatcher_.seek_masks(*entry.slot);
  }
}

/// A search takes a step whole, or not at all.
void RollCall::refuse(const Slot& late) noexcept {
  for (Entry& entry : entries_) {
    if (entry.slot == &late ||
        (late.group && entry.slot != nullptr && entry.slot->group == late.group)) {
      entry.slot = nullptr;
      entry.refusal = processor_timed_out();
    }
  }
}

}  // namespace tombola::actors
