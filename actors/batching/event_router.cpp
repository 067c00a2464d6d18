#include "actors/batching/event_router.hpp"

#include <algorithm>

#include "protocol/failure.hpp"

namespace tombola::actors {
namespace {

/// It cannot throw, so ending several sequences never stops halfway and is never done twice.
Event failure(SequenceId sequence, const Status& status) noexcept {
  return {.sequence = sequence, .finish = Finish::error, .status = copy_of(status)};
}

void take_token(ModelProgress& progress, Token token) {
  progress.last_token = token;
  ++progress.length;
  progress.device_token = nullptr;
  progress.prompt.reset();
}

}  // namespace

void EventRouter::admit(Submission& submission, bool awaits_admission) noexcept {
  const std::vector<SequenceId>& ids = submission.admission.sequences;
  const auto length = static_cast<std::int32_t>(submission.tokens->size());
  const auto resumed = static_cast<std::int32_t>(submission.request.output.size());
  const ModelProgress start{
      .prompt = submission.tokens,
      .last_token = submission.tokens->back(),
      .length = length,
      .max_length = length - resumed + submission.request.params.max_tokens.value_or(0),
      .awaits_admission = awaits_admission};

  Status status = steps_.admit(submission);
  if (status.ok()) {
    status = attempt([&] {
      std::vector<Slot*> slots(ids.size());
      std::ranges::transform(ids, slots.begin(), [&](SequenceId id) { return steps_.find(id); });
      requests_.add(std::move(slots), start);
    });
  }
  if (status.ok()) return;
  for (const SequenceId id : ids) {
    if (steps_.find(id) != nullptr) static_cast<void>(steps_.close(id));
    sink_.push(failure(id, status));
  }
  sink_.flush();
}

void EventRouter::route(std::span<const Event> events) {
  if (events.empty()) return;
  for (const Event& event : events) {
    Slot* slot = steps_.find(event.sequence);
    if (slot == nullptr) continue;  // It was ended here while its row was in flight.
    slot->model.rows_due = std::max(slot->model.rows_due - 1, 0);
    if (event.finish == Finish::error && slot->beams) {
      fail(slot->id, event.status);  // A beam that had no row may have no event.
    } else if (event.finish != Finish::none) {
      finish(*slot, event);
    } else if (!slot->beams) {
      take_token(slot->model, event.token.value());
      // This message is short enough to need no memory.
      if (!sink_.push(event)) fail(slot->id, {Code::internal_error, "out of memory"});
    } else if (event.dropped || event.parent.value_or(slot->id) != slot->id) {
      requests_.drop(*slot);
    } else {
      take_token(slot->model, event.token.value());
    }
  }
  // Copies of caches come after all the releases, which make room for them.
  for (const Event& event : events) {
    if (event.finish != Finish::none || event.parent.value_or(event.sequence) == event.sequence) {
      continue;
    }
    if (Slot* beam = steps_.find(event.sequence)) adopt_parent(*beam, event);
  }
  sink_.flush();
}

void EventRouter::adopt_parent(Slot& beam, const Event& event) {
  const Slot* parent = steps_.find(event.parent.value());
  const Status status = parent != nullptr ? requests_.fork(*parent, beam)
                                          : status_of(Code::internal_error, "a beam has no parent");
  if (!status.ok()) {
    return fail(beam.id, status_of(status.code, {"beam_width: ", status.message.c_str()}));
  }
  beam.model.length = beam.model.fed;
  take_token(beam.model, event.token.value());
}

void EventRouter::finish(Slot& slot, const Event& event) noexcept {
  requests_.remove(slot);
  static_cast<void>(steps_.close(slot.id));  // Closing an open sequence always succeeds.
  sink_.push(event);
}

void EventRouter::fail(SequenceId sequence, const Status& status) noexcept {
  Slot* slot = steps_.find(sequence);
  if (slot == nullptr) return;
  const std::vector<Slot*>& members = slot->model.group->members;
  while (slot->beams && members.size() > 1) {
    Slot* other = members[members[0] == slot ? 1 : 0];
    finish(*other, failure(other->id, status));
  }
  finish(*slot, failure(sequence, status));
}

void EventRouter::end_all(const Status& status) noexcept {
  while (const Slot* slot = requests_.any()) fail(slot->id, status);
  sink_.flush();
}

}  // namespace tombola::actors
