#include "actors/step/sequences.hpp"

#include "actors/step/costs.hpp"
#include "kernels/sequence/admission.hpp"
#include "protocol/array_step_checks.hpp"
#include "protocol/effects.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_checks.hpp"

namespace tombola::actors {
namespace {

/// DRY may have to look for its breakers in the whole vocabulary, however short the prompt is.
bool is_quick_to_admit(const Submission& submission) {
  const Request& request = submission.request;
  const Params& params = request.params;
  if (request.processor || uses_dry(params) || params.n > 1) return false;
  const std::size_t items = (submission.tokens ? submission.tokens->size()
                                               : request.prompt.size() + request.output.size()) +
                            params.logit_bias.size() + params.bad_words_ids.size() +
                            params.stop_token_ids.size() + params.stop_sequences.size() +
                            params.stop.size() +
                            (params.allowed_token_ids ? params.allowed_token_ids->size() : 0);
  return items <= costs::inline_admission_items;
}

}  // namespace

Status Sequences::open(Request&& request, const Admission& admission, kernels::Progress progress,
                       kernels::PlanOn plan_on) {
  if (Status status = check_count(admission.sequences.size()); !status.ok()) return status;
  rows_.collect();  // Closed sequences that have come back no longer count.
  Submission submission{std::move(request),
                        {.sequences = admission.sequences, .seed = admission.seed}};
  const Result<std::int64_t> bytes_each = reserve(submission.request, admission.sequences.size());
  if (!bytes_each.ok()) return bytes_each.status();
  submission.state_bytes_each = *bytes_each;
  admit(std::move(submission), std::move(progress), plan_on);
  return {};
}

Result<std::int64_t> Sequences::reserve(const Request& request, std::size_t count) {
  const std::int64_t bytes_each = state_bytes(request, lexicon_->vocabulary().size);
  Status status =
      table_.reserve(bytes_each * static_cast<std::int64_t>(count), request.processor != nullptr);
  if (!status.ok()) return status;
  return bytes_each;
}

void Sequences::admit(Submission&& submission, kernels::Progress progress,
                      kernels::PlanOn plan_on) {
  Request& request = submission.request;
  // A device reads the prompt itself.
  const bool here = plan_on == kernels::PlanOn::device || dispatcher_.workers() == 0 ||
                    is_quick_to_admit(submission);
  const std::vector<Slot*> slots = add_slots(
      submission.admission.sequences, submission.state_bytes_each, request.processor != nullptr);
  Slot& first = *slots.front();
  try {
    // Further beams stay empty until the search forks into them.
    if (request.params.beam_width > 1) {
      const auto group =
          std::make_shared<BeamGroup>(BeamGroup{kernels::BeamSearch(request.params), slots});
      for (Slot* slot : slots) slot->beams = group;
      first.search = &group->search;
    }
    first.siblings.assign(slots.begin() + 1, slots.end());
    // Built in place, since a request is slow to move.
    // NOLINTNEXTLINE(modernize-make-unique): older Clang cannot make an aggregate that way.
    first.request = std::unique_ptr<NewRequest>(
        new NewRequest{lexicon_, std::move(request), submission.admission.seed, std::move(progress),
                       submission.tokens, plan_on});
  } catch (...) {
    for (Slot* slot : slots) rows_.close(*slot);
    throw;
  }
  if (here) return rows_.run_here(first, TaskKind::admit);
  dispatcher_.send(first, TaskKind::admit);
}

/// If it throws, the state that was reserved for them is given back.
std::vector<Slot*> Sequences::add_slots(std::span<const SequenceId> ids,
                                        std::int64_t state_bytes_each, bool has_processor) {
  try {
    dispatcher_.inbox().make_room(table_.slots().size() + ids.size());
    return table_.open(ids, state_bytes_each, has_processor);
  } catch (...) {
    table_.release(state_bytes_each * std::ssize(ids));
    throw;
  }
}

Status Sequences::place(SequenceId id, std::int32_t number, void* stream) {
  const Result<Slot*> found = fetch(id);
  if (!found.ok()) return found.status();
  Slot& slot = **found;
  if (!slot.sequence.failure().ok()) return slot.sequence.failure();
  Status status = check_placeable(slot.sequence.params(), slot.has_processor);
  if (status.ok()) status = table_.check_free(number, 1);
  if (!status.ok()) return status;
  table_.place(slot, number);
  return after_change(slot, stream);
}

void Sequences::add_placed(Slot& slot) {
  slot.sequence.set_plan_on(kernels::PlanOn::device);
  device_->add(slot);
}

/// A replay can step a placed sequence at any time, so the device hears of a change at once.
Status Sequences::after_change(Slot& slot, std::optional<void*> stream) {
  if (device_ == nullptr || !slot.placed) {
    plans_.want(slot);
    return {};
  }
  Status status = guarded([&] {
    device_->begin();
    add_placed(slot);
    return device_->send(stream);
  });
  if (status.ok()) return status;
  // No later step may draw from a copy that lacks the change.
  slot.sequence.fail(copy_of(status));
  table_.place(slot, slot.number);
  return status;
}

Status Sequences::close(SequenceId id) {
  rows_.collect();
  Slot* slot = table_.find(id);
  if (slot == nullptr) return unknown_sequence();
  rows_.close(*slot);
  return {};
}

Result<Event> Sequences::commit(SequenceId id, Token token) {
  if (Status status = check_tokens("token", {&token, 1}, lexicon_->vocabulary().size);
      !status.ok()) {
    return status;
  }
  const Result<Slot*> slot = fetch(id);
  if (!slot.ok()) return slot.status();
  kernels::Sequence& sequence = (*slot)->sequence;
  if (!sequence.live()) return sequence.why_not_live();
  if (Status status = table_.room_to_grow(**slot); !status.ok()) return status;
  Event event{.sequence = id};
  Status status = attempt([&] { sequence.commit(token, event); });
  if (!status.ok()) {
    sequence.fail(std::move(status));
  } else {
    table_.note_tokens(**slot, 1);
  }
  status = after_change(**slot);
  if (!sequence.failure().ok()) return sequence.failure();
  return event;
}

Result<SequenceId> Sequences::fork(SequenceId id, std::optional<std::int32_t> sample) {
  if (sample.value_or(0) < 0) return invalid("sample: is negative");
  const Result<Slot*> parent = fetch(id);
  if (!parent.ok()) return parent.status();
  const kernels::Sequence& original = (*parent)->sequence;
  if (!original.failure().ok()) return original.failure();
  if (Status status = check_count(1); !status.ok()) return status;

  kernels::Sequence copy = original.fork(sample.value_or(original.sample()));
  const std::int64_t bytes = original.state_bytes();
  const bool has_processor = (*parent)->has_processor;
  if (Status status = table_.reserve(bytes, has_processor); !status.ok()) return status;
  const SequenceId child_id = kernels::fresh_ids(1);
  Slot& child = *add_slots({&child_id, 1}, bytes, has_processor).front();
  child.sequence = std::move(copy);
  plans_.want(child);
  return child_id;
}

Status Sequences::roll_back(SequenceId id, std::int32_t count) {
  const Result<Slot*> slot = fetch(id);
  if (!slot.ok()) return slot.status();
  Status status = (*slot)->sequence.roll_back(count);
  Status sent = after_change(**slot);
  return status.ok() ? sent : status;
}

Result<std::vector<std::byte>> Sequences::snapshot(SequenceId id) {
  if (const Slot* slot = table_.find(id); slot != nullptr && slot->beams) {
    return invalid("sequence: a beam has no snapshot, since it cannot go on without its search");
  }
  const Result<Slot*> slot = fetch(id);
  if (!slot.ok()) return slot.status();
  const kernels::Sequence& sequence = (*slot)->sequence;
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
  Status status = open(std::move(snapshot->request), *admission, std::move(snapshot->progress));
  if (!status.ok()) return status;
  return admission;
}

const kernels::VocabularyPrint& Sequences::vocabulary_print() {
  if (!vocabulary_print_) vocabulary_print_ = kernels::print_of(lexicon_->vocabulary());
  return *vocabulary_print_;
}

Result<Slot*> Sequences::fetch(SequenceId id) {
  Slot* slot = table_.find(id);
  if (slot == nullptr) return unknown_sequence();
  if (slot->beams) return invalid("sequence: a beam is changed only by its search");
  waits_.await_sequence(*slot);
  if (device_ != nullptr && slot->placed) device_->catch_up(*slot);
  return slot;
}

Status Sequences::check_count(std::size_t count) const {
  if (count > table_.max_sequences()) {
    return invalid("n or beam_width: " + std::to_string(count) +
                   " sequences can never fit, since max_sequences is " +
                   std::to_string(table_.max_sequences()));
  }
  if (table_.open_count() + count > table_.max_sequences()) {
    return {Code::busy, "max_sequences: " + std::to_string(table_.open_count()) + " of " +
                            std::to_string(table_.max_sequences()) + " are open"};
  }
  return {};
}

}  // namespace tombola::actors
