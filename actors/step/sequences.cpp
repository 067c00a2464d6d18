#include "actors/step/sequences.hpp"

#include "actors/step/beam_group.hpp"
#include "actors/step/costs.hpp"
#include "kernels/sequence/admission.hpp"
#include "protocol/effects.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_checks.hpp"

namespace tombola::actors {
namespace {

/// DRY may have to look for its breakers in the whole vocabulary, however short the prompt is.
bool is_quick_to_admit(const Request& request) {
  const Params& params = request.params;
  if (request.processor || uses_dry(params) || params.n > 1) return false;
  const std::size_t items =
      request.prompt.size() + request.output.size() + params.logit_bias.size() +
      params.bad_words_ids.size() + params.stop_token_ids.size() + params.stop_sequences.size() +
      params.stop.size() + (params.allowed_token_ids ? params.allowed_token_ids->size() : 0);
  return items <= costs::inline_admission_items;
}

}  // namespace

Status Sequences::admit(Request&& request, const Admission& admission, kernels::Progress progress) {
  const std::int64_t bytes_each = state_bytes(request, lexicon_->vocabulary().size);
  if (Status status = make_room(admission.sequences.size(), bytes_each); !status.ok())
    return status;
  const bool here = is_quick_to_admit(request);
  const bool beams = request.params.beam_width > 1;
  const bool has_processor = request.processor != nullptr;
  const std::vector<Slot*> slots = dispatcher_.table().open(admission.sequences, bytes_each);
  Task& first = *slots.front()->task;
  std::shared_ptr<BeamGroup> group;
  try {
    if (beams) group = std::make_shared<BeamGroup>(request.params, slots);
    first.siblings.reserve(slots.size() - 1);
    if (beams) {
      for (Slot* slot : slots) first.beams.push_back(slot->task.get());
    }
    // Built in place, since a request is slow to move.
    // NOLINTNEXTLINE(modernize-make-unique): older Clang cannot make an aggregate that way.
    first.admittance = std::unique_ptr<Task::Admittance>(
        new Task::Admittance{lexicon_, std::move(request), admission.seed, std::move(progress)});
  } catch (...) {
    for (Slot* slot : slots) dispatcher_.close(*slot);
    throw;
  }
  for (Slot* slot : slots) {
    slot->group = group;
    slot->has_processor = has_processor;
    // The other beams stay empty until the search forks into them.
    if (!beams && slot != slots.front()) first.siblings.push_back(std::move(slot->task));
  }
  dispatcher_.admit(*slots.front(), here);
  return {};
}

Status Sequences::close(SequenceId id) {
  dispatcher_.collect();
  Slot* slot = dispatcher_.table().find(id);
  if (slot == nullptr) return unknown_sequence();
  dispatcher_.close(*slot);
  return {};
}

Result<Event> Sequences::commit(SequenceId id, Token token) {
  if (Status status = check_tokens("token", {&token, 1}, lexicon_->vocabulary().size);
      !status.ok()) {
    return status;
  }
  const Result<Slot*> slot = fetch(id);
  if (!slot.ok()) return slot.status();
  kernels::Sequence& sequence = (*slot)->task->sequence;
  if (!sequence.live()) return sequence.why_not_live();
  Event event{.sequence = id};
  Status status = guarded([&] {
    sequence.commit(token, event);
    return Status{};
  });
  if (!status.ok()) {
    sequence.fail(std::move(status));
    return sequence.failure();
  }
  dispatcher_.want_plan(**slot);
  return event;
}

Result<SequenceId> Sequences::fork(SequenceId id, std::optional<std::int32_t> sample) {
  if (sample.value_or(0) < 0) return invalid("sample: is negative");
  const Result<Slot*> parent = fetch(id);
  if (!parent.ok()) return parent.status();
  const kernels::Sequence& original = (*parent)->task->sequence;
  if (!original.failure().ok()) return original.failure();
  const std::int64_t bytes = original.state_bytes();
  if (Status status = make_room(1, bytes); !status.ok()) return status;

  kernels::Sequence copy = original.fork(sample.value_or(original.sample()));
  const SequenceId child_id = kernels::fresh_ids(1);
  Slot& child = *dispatcher_.table().open({&child_id, 1}, bytes).front();
  child.task->sequence = std::move(copy);
  child.has_processor = (*parent)->has_processor;
  dispatcher_.want_plan(child);
  return child_id;
}

Status Sequences::roll_back(SequenceId id, std::int32_t count) {
  const Result<Slot*> slot = fetch(id);
  if (!slot.ok()) return slot.status();
  Status status = (*slot)->task->sequence.roll_back(count);
  dispatcher_.want_plan(**slot);
  return status;
}

Result<std::vector<std::byte>> Sequences::snapshot(SequenceId id) {
  if (const Slot* slot = dispatcher_.table().find(id); slot != nullptr && slot->group) {
    return invalid("sequence: a beam has no snapshot, since it cannot go on without its search");
  }
  const Result<Slot*> slot = fetch(id);
  if (!slot.ok()) return slot.status();
  const kernels::Sequence& sequence = (*slot)->task->sequence;
  if (!sequence.failure().ok()) return sequence.failure();
  kernels::Snapshot snapshot = sequence.snapshot();
  snapshot.vocabulary = vocabulary_print();
  return kernels::encode(snapshot);
}

Result<Admission> Sequences::restore(std::span<const std::byte> bytes,
                                     std::shared_ptr<Processor> processor) {
  Result<kernels::Snapshot> snapshot = kernels::decode(bytes);
  if (!snapshot.ok()) return snapshot.status();
  snapshot->request.processor = std::move(processor);
  if (Status status = kernels::check_snapshot(*snapshot, vocabulary_print()); !status.ok())
    return status;
  Result<Admission> admission = kernels::make_admission(snapshot->request, lexicon_->vocabulary());
  if (!admission.ok()) {
    return Status{admission.status().code, "snapshot: " + admission.status().message};
  }
  Status status = admit(std::move(snapshot->request), *admission, std::move(snapshot->progress));
  if (!status.ok()) return status;
  return admission;
}

const kernels::VocabularyPrint& Sequences::vocabulary_print() {
  if (!vocabulary_print_) vocabulary_print_ = kernels::print_of(lexicon_->vocabulary());
  return *vocabulary_print_;
}

Result<Slot*> Sequences::fetch(SequenceId id) {
  Slot* slot = dispatcher_.table().find(id);
  if (slot == nullptr) return unknown_sequence();
  if (slot->group) return invalid("sequence: a beam is changed only by its search");
  waiter_.for_task(*slot);
  return slot;
}

Status Sequences::make_room(std::size_t count, std::int64_t state_bytes_each) {
  SequenceTable& table = dispatcher_.table();
  if (count > table.max_sequences()) {
    return invalid("n or beam_width: " + std::to_string(count) +
                   " sequences can never fit, since max_sequences is " +
                   std::to_string(table.max_sequences()));
  }
  if (table.open_count() + count > table.max_sequences()) {
    return {Code::busy, "max_sequences: " + std::to_string(table.open_count()) + " of " +
                            std::to_string(table.max_sequences()) + " are open"};
  }
  const std::int64_t bytes =
      table.state_bytes() + static_cast<std::int64_t>(count) * state_bytes_each;
  if (Status status = room_for_state(bytes); !status.ok()) return status;
  if (free_up_slots(count)) return {};
  return {Code::busy, "too many closed sequences still have work in flight"};
}

bool Sequences::free_up_slots(std::size_t count) noexcept {
  SequenceTable& table = dispatcher_.table();
  // The actors go on meanwhile, and what they finish must be collected.
  for (bool progressed = true; progressed && table.free_slots() < count;) {
    progressed = dispatcher_.collect();
    // A closed sample keeps its slot until its request's prompt has been read.
    for (const TaskKind chore : {TaskKind::dispose, TaskKind::admit}) {
      for (Slot& slot : table.slots()) {
        if (table.free_slots() >= count) return true;
        if (slot.open || slot.away_for != chore || slot.has_processor) continue;
        progressed = dispatcher_.claim(slot) || progressed;
      }
    }
  }
  return table.free_slots() >= count;
}

}  // namespace tombola::actors
