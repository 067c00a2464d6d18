#include "actors/step/rows.hpp"

#include <algorithm>
#include <cassert>

#include "actors/step/costs.hpp"
#include "kernels/sequence/beam_choice.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {
namespace {

/// The life of a row. Any row may end early, if it is refused or its sequence is closed.
[[maybe_unused]] bool may_follow(RowState from, RowState to) {
  using enum RowState;
  switch (from) {
    case none: return to == parked || to == gathered;
    case parked: return to != parked;
    case queued: return to != parked && to != queued;
    case drawing: return to == none;
    case on_device: return to == none || to == gathered || to == parked;
    case gathered: return to == none || to == queued || to == drawing;
  }
  return false;
}

void guess_draw_ns(Slot& slot) {
  if (slot.draw_ns != 0) return;
  slot.draw_ns = costs::first_draw_ns(slot.sequence.program()) * (std::ssize(slot.siblings) + 1);
}

/// A row draws once for each token of its draft, and makes its plan first if that is missing.
std::int64_t expected_ns(const Slot& slot) {
  return slot.draw_ns * slot.receipt.events + slot.sequence.plan_cost_ns();
}

}  // namespace

void Rows::change_state(Slot& slot, RowState state) noexcept {
  assert(may_follow(slot.row_state_, state));
  slot.unlink();
  slot.row_state_ = state;
}

void Rows::book(std::span<Entry> entries, StepKind kind) noexcept {
  std::int32_t position = 0;
  for (Entry& entry : entries) {
    const Receipt receipt{kind, position++, static_cast<std::int32_t>(entry.row->draft.size() + 1)};
    if (!entry.refusal.ok()) {
      Event event{.finish = Finish::error, .status = std::move(entry.refusal)};
      outbox_.promise(receipt);
      outbox_.deliver(receipt, entry.row->sequence, {&event, 1});
    }
    // A group of beams is booked whole at its first row, those that are not live included.
    if (entry.slot == nullptr || entry.slot->row_state() != RowState::none) continue;
    const BeamGroup* group = entry.slot->beams.get();
    const auto members = group != nullptr ? std::span(group->members) : std::span(&entry.slot, 1);
    for (std::size_t beam = 0; beam < members.size(); ++beam) {
      const bool idle = group != nullptr && !group->search.live(beam);
      change_state(*members[beam], idle ? RowState::gathered : RowState::parked);
      members[beam]->receipt = receipt;
      outbox_.promise(receipt);
    }
  }
}

void Rows::queue_if_ready(Slot& slot) noexcept {
  if (!slot.at_home() && plans_.state_of(slot) == PlanState::cheap && dispatcher_.take_back(slot)) {
    slot.times = {};  // The draw makes the plan first, and has not waited for an actor.
  }
  if (slot.at_home()) queue(slot);
}

/// Lists the row of a sequence that is at home: for `start`, or for the next launch on the device.
void Rows::queue(Slot& slot) noexcept {
  if (!slot.open) return finish(slot);
  if (!plans_.seek_masks(slot)) return;
  if (slot.input.memory == Memory::host) return slot.beams ? gather(slot) : queue_draw(slot);
  change_state(slot, RowState::queued);
  queued_for_device_.push_back(slot);
}

void Rows::queue_draw(Slot& slot) noexcept {
  slot.sequence.set_plan_on(kernels::PlanOn::host);
  guess_draw_ns(slot);
  // A processor is called between the tokens of a draft, and when a beam forks or drops.
  if (dispatcher_.keeps_apart(slot) && (slot.beams || !slot.input.row.draft.empty())) {
    change_state(slot, RowState::drawing);
    return dispatcher_.send(slot, TaskKind::draw);
  }
  change_state(slot, RowState::queued);
  queued_.push_back(slot);
}

void Rows::start() noexcept {
  if (dispatcher_.workers() > 0) send_heavy_rows();
  SlotList rows;
  costs::StepWork work;
  while (!queued_.empty()) {
    Slot& slot = queued_.front();
    change_state(slot, RowState::drawing);
    // A slow row that was begun last would keep the whole step waiting while threads are idle.
    const bool is_longest = work.add(expected_ns(slot));
    rows.insert(is_longest ? rows.begin() : rows.end(), slot);
  }
  if (const std::int32_t samplers = work.samplers(dispatcher_.workers()); samplers > 0) {
    return dispatcher_.send(rows, TaskKind::draw, Queue::rows, samplers);
  }
  while (!rows.empty()) run_here(rows.front(), TaskKind::draw);
}

/// A host that posts a step has other things to do, so it draws no row that takes long.
void Rows::send_heavy_rows() noexcept {
  SlotList heavy;
  std::int32_t count = 0;
  for (auto next = queued_.begin(); next != queued_.end();) {
    Slot& slot = *next++;
    if (slot.receipt.step != StepKind::posted || expected_ns(slot) < costs::heavy_row_ns) continue;
    change_state(slot, RowState::drawing);
    heavy.push_back(slot);
    ++count;
  }
  if (count == 0) return;
  dispatcher_.send(heavy, TaskKind::draw, Queue::heavy_rows,
                   std::min(count, dispatcher_.workers()));
}

void Rows::note_launched(Slot& slot) noexcept { change_state(slot, RowState::on_device); }

void Rows::draw_again(Slot& slot) noexcept {
  change_state(slot, RowState::parked);
  queue(slot);
}

TOMBOLA_STEP_PATH void Rows::draw_alone(Slot& slot, std::vector<Event>& events) noexcept {
  // What follows the draw is fetched during it.
  slot.sequence.set_plan_on(kernels::PlanOn::host);
  if (slot.sequence.live()) slot.sequence.history().prefetch_for_append();
  __builtin_prefetch(&dispatcher_.inbox().wakeup());
  __builtin_prefetch(events.data());
  slot.events.swap(events);
  dispatcher_.run_here(slot, TaskKind::draw);
  slot.events.swap(events);
  events.back().sequence = slot.id;
  after_events(slot, events);
}

TOMBOLA_STEP_PATH bool Rows::collect() noexcept {
  bool any = false;
  while (const std::optional<Reply> reply = dispatcher_.take_reply()) {
    if (const auto* ready = std::get_if<Ready>(&*reply)) on_ready(slot_of(ready->sequence));
    if (const auto* tokens = std::get_if<Tokens>(&*reply)) on_tokens(slot_of(tokens->sequence));
    any = true;
  }
  return any;
}

bool Rows::help() noexcept {
  Slot* slot = dispatcher_.take_back_any_row();
  if (slot != nullptr) run_here(*slot, slot->kind);
  return slot != nullptr;
}

bool Rows::claim(Slot& slot) noexcept {
  Slot* carrier = slot.carrier;
  if (carrier == nullptr || !dispatcher_.take_back(*carrier)) return false;
  run_here(*carrier, carrier->kind);
  return true;
}

void Rows::run_here(Slot& slot, TaskKind kind) noexcept {
  slot.unlink();
  dispatcher_.run_here(slot, kind);
  on_return(slot);
}

/// Goes on as the reply to the sequence's task would.
void Rows::on_return(Slot& slot) noexcept {
  if (slot.kind == TaskKind::draw || slot.kind == TaskKind::score) return on_tokens(slot);
  on_ready(slot);
}

void Rows::on_ready(Slot& slot) noexcept {
  arrivals_ = true;
  for (Task* sample : slot.companions()) resume(slot_of(sample));
  if (slot.search == nullptr) slot.siblings.clear();
  resume(slot);
}

/// Queues the row that was waiting for this sequence to come back, if there is one.
void Rows::resume(Slot& slot) noexcept {
  if (slot.row_state() == RowState::parked) return queue(slot);
  free_if_closed(slot);
}

void Rows::on_tokens(Slot& slot) noexcept {
  if (slot.kind == TaskKind::score) return;
  arrivals_ = true;
  // A thread that lost its core during one draw must not make the next step look large.
  const std::int64_t positions = std::max<std::int64_t>(std::ssize(slot.events), 1);
  slot.draw_ns = std::min(slot.task_ns / positions, 2 * slot.draw_ns);
  if (slot.beams) return deliver_group(slot);
  deliver(slot);
}

void Rows::finish(Slot& slot) noexcept {
  if (slot.beams) return gather(slot);
  deliver(slot);
}

/// Holds a beam's row until its whole search is here. The first beam's task then draws for all.
void Rows::gather(Slot& beam) noexcept {
  change_state(beam, RowState::gathered);
  const std::vector<Slot*>& members = beam.beams->members;
  const auto is_gathered = [](const Slot* each) { return each->row_state() == RowState::gathered; };
  if (!std::all_of(members.rbegin(), members.rend(), is_gathered)) return;
  if (beam.beams->ended()) return deliver_group(*members.front());
  queue_draw(*members.front());
}

void Rows::deliver_group(Slot& first) noexcept {
  const std::shared_ptr<BeamGroup> group = first.beams;  // Delivering may free its last slot.
  if (group->ended()) {
    for (Slot* member : group->members) refuse_beam(*member, group->ending);
  } else if (const Event& event = first.events.front(); event.finish == Finish::error) {
    group->ending = copy_of(event.status);
  } else if (event.finish != Finish::none) {
    group->ending = status_of(Code::invalid_argument, "sequence: it has ended");
  }
  for (Slot* member : group->members) deliver(*member);
}

/// Ends the row, and moves its events to where the host will take them from.
void Rows::deliver(Slot& slot) noexcept {
  change_state(slot, RowState::none);
  if (!slot.open) {
    Event event = cancelled_event();
    outbox_.deliver(slot.receipt, slot.id, {&event, 1});
    return free_if_closed(slot);
  }
  after_events(slot, slot.events);
  outbox_.deliver(slot.receipt, slot.id, slot.events);
  slot.events.clear();
}

TOMBOLA_STEP_PATH void Rows::after_events(Slot& slot, std::span<const Event> events) noexcept {
  const Status& status = events.back().status;
  if (status.code == Code::internal_error || status.code == Code::host_error ||
      status.code == Code::device_error) {
    dispatcher_.executor().log(LogLevel::warning, status.message);
  }
  table_.note_tokens(slot, events.size());
  plans_.want(slot);
}

void Rows::close(Slot& slot) noexcept {
  table_.close(slot);
  outbox_.note_close();
  if (slot.beams && !slot.beams->ended()) {
    slot.beams->ending = status_of(Code::cancelled, "a beam of the group was closed");
  }
  if (Slot* carrier = slot.carrier) {
    // Samples share the reading of their prompt, so that stops only once all of them are closed.
    const bool unwanted = slot.beams || --carrier->dispatch.open_sequences == 0;
    if (carrier != &slot) slot.cancelled = true;
    if (unwanted) carrier->cancelled = true;
    if (unwanted && dispatcher_.take_back(*carrier)) return on_return(*carrier);
  }
  // No other thread reads the logits of a row that has not been started, so it can end now.
  const RowState state = slot.row_state();
  const bool unstarted = state == RowState::parked || state == RowState::queued;
  if (unstarted && !slot.beams) return deliver(slot);
  free_if_closed(slot);
}

void Rows::free_if_closed(Slot& slot) noexcept {
  if (slot.open || !slot.at_home() || slot.row_state() != RowState::none) return;
  const bool slow_to_free = slot.request || slot.sequence.heavy();
  const bool has_helpers =
      dispatcher_.keeps_apart(slot) || (dispatcher_.workers() > 0 && !table_.has_many_closed());
  if (slow_to_free && has_helpers) return dispatcher_.send(slot, TaskKind::dispose);
  table_.erase(slot);
}

}  // namespace tombola::actors
