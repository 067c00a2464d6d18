// The calls of a step loop that take logits.

#include "actors/step/score.hpp"
#include "actors/step/step_loop_parts.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {
namespace {

/// Events that may wait for `receive`, for each sequence that may be open, before `post` is busy.
constexpr std::size_t backlog_per_sequence = 2 * (std::size_t{limits::max_draft_length} + 1);

SpanLabel label_of(const char* name, const Step& step) {
  return {name, "rows", static_cast<std::int32_t>(step.rows.size())};
}

/// Asks for all of an object at once, so that the cache misses overlap.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* object, std::size_t size = sizeof(T)) {
  constexpr std::size_t line_bytes = 64;
  const auto* bytes = reinterpret_cast<const std::byte*>(object);
  for (std::size_t at = 0; at < size; at += line_bytes) __builtin_prefetch(bytes + at);
}

}  // namespace

Status StepLoop::post(const Step& step, StepKind kind) {
  return parts_->serve_or_refuse(label_of("post", step), [&] {
    if (parts_->outbox.posted_count() >= backlog_per_sequence * parts_->table.max_sequences()) {
      return Status{Code::busy, "too many events are waiting for receive"};
    }
    Status status = parts_->begin(step, kind);
    while (kind == StepKind::helped && parts_->rows.help()) continue;
    return status;
  });
}

void StepLoop::receive(std::vector<Event>& events, std::chrono::microseconds timeout) {
  events.clear();
  // If there is no memory for them, the events stay for the next call.
  EventBuffer& outbox = parts_->outbox;
  parts_->serve_wait({"receive"}, outbox.has_promises() || outbox.has_posted(), [&] {
    parts_->waits.await_posted(timeout);
    outbox.take_posted(events, [&](SequenceId id) { return parts_->table.find(id) != nullptr; });
    parts_->dispatcher.meter().count(events);
  });
}

TOMBOLA_STEP_PATH Status StepLoop::sample(const Step& step, std::vector<Event>& events) {
  Parts& parts = *parts_;
  if (step.rows.size() == 1) {
    // After a forward pass the caches are cold, so a step costs what it touches of code and data.
    prefetch(&parts);
    prefetch_step_path();
    prefetch(&parts.dispatcher.executor().tracer());
    if (const Slot* likely = parts.table.last_found()) {
      prefetch(likely);
      __builtin_prefetch(static_cast<const void*>(likely->input.logits.data()));
    }
  }
  events.clear();
  return parts.serve_or_refuse(label_of("sample", step), [&] {
    if (Slot* slot = parts.lone_slot(step)) return parts.sample_alone(step, *slot, events);
    if (Status status = parts.begin(step, StepKind::sampled, &events); !status.ok()) return status;
    parts.waits.await_sampled(parts.entries.entries());
    parts.outbox.take_sampled(events);
    parts.dispatcher.meter().count(events);
    return Status{};
  });
}

Status StepLoop::Parts::begin(const Step& step, StepKind kind, std::vector<Event>* sampled) {
  if (Status status = match(step, kind); !status.ok()) return status;
  return start(step, kind, sampled);
}

/// Starts the rows that `match` found. `sampled` will take the events of a step that is not posted.
Status StepLoop::Parts::start(const Step& step, StepKind kind, std::vector<Event>* sampled) {
  dispatcher.meter().steps.add(1);
  // Once rows are drawn it is too late to fail, so the room for their events is made first.
  if (sampled != nullptr) sampled->reserve(entries.max_events());
  outbox.make_room(entries.max_events());

  const std::span<Entry> listed = entries.entries();
  if (step.logits.memory == Memory::device) {
    if (kind == StepKind::sampled) {
      waits.await_plans(listed);
    } else if (step.device_tokens == nullptr && !step.launch_graph &&
               !kernels::is_per_thread(step.logits.stream)) {
      waits.await_cheap_plans(listed);  // The other rows can be launched later.
    } else {
      waits.await_plans(listed, processor_timeout);  // The step must be whole in its stream now.
    }
    return device->launch(step, listed, kind);
  }
  rows.book(listed, kind);
  for (const Entry& entry : listed) {
    if (entry.slot != nullptr) rows.queue_if_ready(*entry.slot);
  }
  rows.start();
  return {};
}

/// Checks a step and matches its rows with their sequences, once their earlier rows are over.
Status StepLoop::Parts::match(const Step& step, StepKind kind, bool from_arrays) {
  if (Status status = check_step(step, vocabulary_size); !status.ok()) return status;
  if (step.logits.memory == Memory::device && !device) return need_device("logits.memory");
  rows.collect();
  for (const Row& row : step.rows) {
    Slot* slot = table.find(row.sequence);
    if (slot == nullptr || slot->row_state() == RowState::none) continue;
    if (kind == StepKind::sampled) {
      waits.await_row(*slot);
    } else {
      waits.await_row(*slot, processor_timeout);
    }
    // The whole step is refused. An error for this row alone would overtake the earlier row's
    // event, and the host would free logits that are still being read.
    if (slot->row_state() != RowState::none) return processor_timed_out();
  }
  if (Status status = entries.match(step, from_arrays); !status.ok()) return status;
  for (const Entry& entry : entries.entries()) {
    if (entry.slot != nullptr && plans.state_of(*entry.slot) != PlanState::done) {
      dispatcher.meter().late_plans.add(1);
    }
  }
  return {};
}

/// The slot of a step's only row, if that is a plain draw from the host's memory that can begin
/// now.
TOMBOLA_STEP_PATH Slot* StepLoop::Parts::lone_slot(const Step& step) noexcept {
  if (step.rows.size() != 1 || step.logits.memory != Memory::host) return nullptr;
  if (!step.rows.front().draft.empty()) return nullptr;
  rows.collect();
  Slot* slot = table.find(step.rows.front().sequence);
  const bool at_hand = slot != nullptr && slot->at_home() && slot->row_state() == RowState::none;
  return at_hand && !slot->beams && !slot->placed && !slot->outgrew_limit && !rows.has_queued()
             ? slot
             : nullptr;
}

/// A step of one row, without the bookkeeping that lets rows travel.
TOMBOLA_STEP_PATH Status StepLoop::Parts::sample_alone(const Step& step, Slot& slot,
                                                       std::vector<Event>& events) {
  if (Status status = check_step(step, vocabulary_size); !status.ok()) return status;
  events.reserve(1);
  entries.write_input(step, step.rows.front(), slot);
  if (plans.state_of(slot) != PlanState::done) dispatcher.meter().late_plans.add(1);
  dispatcher.meter().steps.add(1);
  rows.draw_alone(slot, events);
  dispatcher.meter().count(events);
  return {};
}

Status StepLoop::score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
                       std::vector<Event>& events) {
  Parts& parts = *parts_;
  events.clear();
  Status outcome = parts.serve({"score"}, [&] {
    const kernels::ScoreInput input{logits, tokens, top, parts.vocabulary_size};
    if (Status status = check_score(logits, tokens, top, input.vocabulary_size); !status.ok()) {
      return status;
    }
    events.resize(tokens.size());
    if (logits.memory == Memory::device) {
      return parts.device ? parts.device->score(input, events) : parts.need_device("logits.memory");
    }
    score_on_cpu(input, events, parts.dispatcher, parts.waits, parts.table.slots().size());
    return Status{};
  });
  if (!outcome.ok()) events.clear();
  return outcome;
}

Status StepLoop::edit_in_place(const Step& step) {
  Parts& parts = *parts_;
  return parts.serve_or_refuse(label_of("edit_in_place", step), [&] {
    if (Status status = parts.match(step, StepKind::sampled); !status.ok()) return status;
    if (Status status = check_edit_step(step, parts.vocabulary_size); !status.ok()) return status;
    const std::span<Entry> entries = parts.entries.entries();
    for (const Entry& entry : entries) {
      if (Status status = parts.prepare_edit(entry, step.logits.memory); !status.ok())
        return status;
    }
    if (step.logits.memory == Memory::device && !entries.empty()) {
      return parts.device->edit_in_place(step, entries);
    }
    for (const Entry& entry : entries)
      edit_on_cpu(*entry.slot, parts.dispatcher.executor().scalar());
    return Status{};
  });
}

/// Brings the row's sequence home with its plan made.
Status StepLoop::Parts::prepare_edit(const Entry& entry, Memory memory) {
  if (!entry.refusal.ok()) return entry.refusal;
  const Result<Slot*> found = sequences.fetch(entry.row->sequence);
  if (!found.ok()) return found.status();
  Slot& slot = **found;
  slot.sequence.set_plan_on(memory == Memory::host ? kernels::PlanOn::host
                                                   : kernels::PlanOn::device);
  if (plans.state_of(slot) != PlanState::done) dispatcher.run_here(slot, TaskKind::plan);
  return slot.sequence.live() ? Status{} : slot.sequence.why_not_live();
}

}  // namespace tombola::actors
