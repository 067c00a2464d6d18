#include "actors/step/device_slots.hpp"

#include "kernels/stages/array_entry.hpp"
#include "protocol/failure.hpp"

namespace tombola::actors {

bool DeviceSlots::has_copy(Slot& slot) {
  return slot.device_load != 0 && slot.device_load == slot.sequence.device_copy().load;
}

void DeviceSlots::begin() {
  updates_.reset();
  added_.clear();
}

void DeviceSlots::add(Slot& slot) {
  if (slot.number == Slot::no_number) table_.give_number(slot);
  kernels::Sequence& sequence = slot.sequence;
  const kernels::DeviceCopy& copy = sequence.device_copy();
  const bool failed = !sequence.failure().ok();
  if (!failed && has_copy(slot) && !copy.rolled_back && copy.size == sequence.history().size()) {
    return;
  }
  added_.reserve(table_.max_sequences());
  if (failed) {
    updates_.clear(slot.number, kernels::entry_status_of(sequence.failure().code));
  } else {
    const kernels::SlotSequence view{sequence.history(), sequence.program(),  sequence.seed(),
                                     sequence.sample(),  sequence.steering(), slot.placed};
    has_copy(slot) ? updates_.amend(slot.number, view, copy.size, copy.rolled_back)
                   : updates_.load(slot.number, view);
  }
  added_.push_back(&slot);
  table_.keep_number(slot.number);
}

Status DeviceSlots::send(std::optional<void*> stream) {
  Status status = guarded([&] {
    table_.for_each_vacated([&](std::int32_t number) { updates_.clear(number); });
    return updates_.empty() ? Status{} : backend_.update(updates_, stream);
  });
  if (status.ok()) table_.forget_vacated();
  for (Slot* slot : added_) {
    forget(*slot);
    if (!status.ok() || !slot->sequence.failure().ok()) continue;
    slot->device_load = ++loads_;
    slot->sequence.device_copy() = {loads_, slot->sequence.history().size()};
  }
  begin();
  return status;
}

void DeviceSlots::note_committed(Slot& slot) noexcept {
  if (!slot.sequence.failure().ok()) return;
  slot.sequence.device_copy().size = slot.sequence.history().size();
}

Status DeviceSlots::step(const ArrayStep& step) {
  has_stepped_ = true;
  begin();
  Status status = send(step.logits.stream);
  // Slots cannot be emptied while the stream is capturing, and then wait for a later call.
  if (status.ok() || status.code == Code::invalid_argument) {
    status = guarded([&] { return backend_.step(step); });
  }
  if (status.ok() || status.code == Code::invalid_argument) return status;

  for (Slot& slot : table_.slots()) {
    if (!slot.open || !slot.placed) continue;
    forget(slot);
    // Its latest tokens are lost with the slot, so no roll-back may bring it back to life.
    slot.sequence.fail(status_of(Code::internal_error, status.message.c_str()));
    static_cast<void>(attempt([&] { add(slot); }));
  }
  static_cast<void>(send(step.logits.stream));
  return status;
}

void DeviceSlots::catch_up(Slot& slot) {
  if (!has_stepped_ || !has_copy(slot)) return;
  kernels::Sequence& sequence = slot.sequence;
  for (bool more = true; more;) {
    const auto fetched = backend_.fetch(slot.number, sequence.history().size());
    if (!fetched.ok()) throw Failure(fetched.status());
    const kernels::cuda::SlotExport& found = **fetched;
    const auto tokens = std::span(found.tokens).first(found.count);
    if (Status status = attempt([&] { sequence.catch_up(tokens, found.steering); }); !status.ok()) {
      return sequence.fail(std::move(status));
    }
    table_.note_tokens(slot, tokens.size());
    more = tokens.size() == found.tokens.size();
    if (more || found.failure == EntryStatus::ok) continue;
    // A sequence that found no room is whole on the host, and is sent again with its next change.
    found.failure == EntryStatus::no_room ? forget(slot)
                                          : sequence.fail(kernels::failure_of(found.failure));
  }
}

}  // namespace tombola::actors
