// The calls of a step loop that work on placed sequences: those that have a slot of the host's
// choosing, by which an array step names them.

#include <algorithm>
#include <array>

#include "actors/step/step_loop_parts.hpp"
#include "kernels/sequence/admission.hpp"
#include "kernels/stages/array_entry.hpp"
#include "protocol/array_step_checks.hpp"

namespace tombola::actors {
namespace {

using kernels::DraftTree;

/// The positions that an entry may need, less its first.
std::size_t drafted_nodes(const DraftTree& tree) {
  std::int32_t nodes = tree.nodes;
  while (nodes > 0 && tree.token(nodes) == DraftTree::padding) --nodes;
  return static_cast<std::size_t>(nodes);
}

/// `events` are those of the entry's row, or none if it had no row.
void write_entry(const ArrayStep& step, std::int32_t entry, std::span<const Event> events,
                 EntryStatus status) {
  const std::int64_t first = std::int64_t{entry} * (step.draft_width + 1);
  std::int32_t count = 0;
  for (const Event& event : events) {
    if (event.token)
      kernels::set_token(step.tokens, step.token_type, first + count++, *event.token);
  }
  for (std::int32_t i = count; i <= step.draft_width; ++i) {
    kernels::set_token(step.tokens, step.token_type, first + i, -1);
    if (step.path != nullptr) step.path[first + i] = -1;
  }
  if (step.counts != nullptr) step.counts[entry] = count;
  if (step.status != nullptr) step.status[entry] = status;
}

EntryStatus status_after(const kernels::Sequence& sequence, const Event& last) {
  if (!sequence.failure().ok()) return kernels::entry_status_of(sequence.failure().code);
  if (last.token) return EntryStatus::ok;
  return last.status.code == Code::busy ? EntryStatus::no_room : EntryStatus::ended;
}

}  // namespace

Status StepLoop::open_batch(std::span<Request> requests, std::span<const std::int32_t> slots,
                            std::vector<Result<Admission>>& admissions, void* stream) {
  Parts& parts = *parts_;
  admissions.clear();
  return parts.serve({"open"}, [&] {
    if (!slots.empty() && slots.size() != requests.size()) {
      return invalid("slots: needs one for each request, or none");
    }
    admissions.reserve(requests.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const std::optional<std::int32_t> slot =
          slots.empty() ? std::nullopt : std::optional(slots[i]);
      admissions.push_back(guarded([&] { return parts.open(std::move(requests[i]), slot); }));
      if (!admissions.back().ok()) parts.dispatcher.executor().observer().count_refusal();
    }
    Status status = slots.empty() ? Status{} : parts.send_placed(admissions, stream);
    if (status.ok()) return status;
    for (const Result<Admission>& admission : admissions) {
      if (!admission.ok()) continue;
      for (const SequenceId id : admission->sequences) parts.rows.close(*parts.table.find(id));
    }
    admissions.clear();
    return status;
  });
}

Result<Admission> StepLoop::Parts::open(Request&& request, std::optional<std::int32_t> slot) {
  Result<Admission> admission = kernels::make_admission(request, lexicon->vocabulary());
  if (!admission.ok()) return admission;
  Status status;
  if (slot) status = check_placeable(request.params, request.processor != nullptr);
  if (slot && status.ok()) status = table.check_free(*slot, admission->sequences.size());
  const auto plan_on = slot && device ? kernels::PlanOn::device : kernels::PlanOn::host;
  if (status.ok()) status = sequences.open(std::move(request), *admission, {}, plan_on);
  if (!status.ok()) return status;
  for (std::size_t i = 0; slot && i < admission->sequences.size(); ++i) {
    table.place(*table.find(admission->sequences[i]), *slot + static_cast<std::int32_t>(i));
  }
  return admission;
}

Status StepLoop::Parts::send_placed(std::span<const Result<Admission>> admissions,
                                    void* stream) noexcept {
  if (!device) return {};
  return guarded([&] {
    device->slots().begin();
    for (const Result<Admission>& admission : admissions) {
      if (!admission.ok()) continue;
      for (const SequenceId id : admission->sequences) device->slots().add(*table.find(id));
    }
    return device->slots().send(stream);
  });
}

Status StepLoop::place(SequenceId sequence, std::int32_t slot, void* stream) {
  return parts_->serve({"place"}, [&] { return parts_->sequences.place(sequence, slot, stream); });
}

Status StepLoop::close_batch(std::span<const SequenceId> sequences) {
  return parts_->serve({"close"}, [&] {
    bool knows_all = true;
    parts_->rows.collect();
    for (const SequenceId id : sequences) {
      Slot* const slot = parts_->table.find(id);
      knows_all = knows_all && slot != nullptr;
      if (slot != nullptr) parts_->rows.close(*slot);
    }
    return knows_all ? Status{} : unknown_sequence();
  });
}

Status StepLoop::step(const ArrayStep& given) {
  Parts& parts = *parts_;
  return parts.serve_or_refuse({"step", "rows", given.size}, [&] {
    const Result<ArrayStep> step = checked(given, parts.vocabulary_size);
    if (!step.ok() || step->size == 0) return step.status();
    if (step->logits.memory == Memory::host) return parts.step_on_host(*step);
    if (!parts.device) return parts.need_device("logits.memory");
    parts.dispatcher.meter().steps.add(1);
    return parts.device->slots().step(*step);
  });
}

/// Makes a row for each entry that names a sequence, and answers the others.
void StepLoop::Parts::list_entries(const ArrayStep& step) {
  // Only the length of a row's draft counts, as its draw reads the step's own.
  static constexpr std::array<Token, limits::max_draft_length> any_draft{};
  const auto slot_count = static_cast<std::int32_t>(table.max_sequences());
  HostEntries& listed = host_entries;
  listed.rows.clear();
  listed.entries.clear();
  listed.is_named.assign(table.max_sequences(), false);
  for (std::int32_t entry = 0; entry < step.size; ++entry) {
    const kernels::ArrayEntry read =
        kernels::read_drafted_entry(step, entry, slot_count, vocabulary_size);
    Slot* const slot = read.status == EntryStatus::ok ? table.placed(read.slot) : nullptr;
    if (slot == nullptr) {
      write_entry(step, entry, {},
                  read.status == EntryStatus::ok ? EntryStatus::no_sequence : read.status);
    } else if (listed.is_named[read.slot]) {
      waits.await_sequence(*slot);
      if (slot->sequence.live()) slot->sequence.fail(kernels::failure_of(EntryStatus::repeated));
      write_entry(step, entry, {}, status_after(slot->sequence, {}));
    } else {
      listed.is_named[read.slot] = true;
      if (device) device->slots().catch_up(*slot);
      const auto draft = std::span(any_draft).first(drafted_nodes(kernels::draft_of(step, entry)));
      listed.rows.push_back({.sequence = slot->id, .index = read.row, .draft = draft});
      listed.entries.push_back(entry);
    }
  }
}

/// The entries are drawn as the rows of `sample` are, and their events are turned into arrays.
Status StepLoop::Parts::step_on_host(const ArrayStep& step) {
  HostEntries& listed = host_entries;
  list_entries(step);
  const Step as_rows{.logits = step.logits, .rows = listed.rows};
  if (Status status = match(as_rows, StepKind::sampled, true); !status.ok()) return status;
  for (std::size_t i = 0; const Entry& entry : entries.entries()) {
    const std::int32_t number = listed.entries[i++];
    if (entry.slot == nullptr) continue;
    entry.slot->input.arrays = &step;
    entry.slot->input.entry = number;
  }
  listed.events.clear();
  if (Status status = start(as_rows, StepKind::sampled, &listed.events); !status.ok())
    return status;
  waits.await_sampled(entries.entries());
  outbox.take_sampled(listed.events);
  dispatcher.meter().count(listed.events);

  // A row that was refused may have left its sequence away.
  for (const Row& row : listed.rows) waits.await_sequence(*table.find(row.sequence));
  if (device) device->slots().begin();
  auto first = listed.events.cbegin();
  for (std::size_t i = 0; i < listed.rows.size(); ++i) {
    const auto last = std::ranges::find(first, listed.events.cend(), true, &Event::last);
    Slot& slot = *table.find(listed.rows[i].sequence);
    write_entry(step, listed.entries[i], {first, last + 1}, status_after(slot.sequence, *last));
    first = last + 1;
    if (device) sequences.add_placed(slot);
  }
  return device ? device->slots().send({}) : Status{};
}

}  // namespace tombola::actors
