#include "actors/loop/courier.hpp"

#include <algorithm>

#include "actors/costs.hpp"
#include "actors/loop/beam_group.hpp"
#include "actors/loop/work_board.hpp"
#include "actors/stopwatch.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {
namespace {

void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void guess_draw_ns(Slot& slot) {
  if (slot.draw_ns != 0) return;
  const kernels::Program& program = slot.parcel->sequence.program();
  const bool weighs_all = program.opening.mass_scale != 0 || program.top_logprobs >= 0;
  slot.draw_ns = costs::first_draw_ns(program.vocabulary_size, weighs_all) *
                 (std::ssize(slot.parcel->siblings) + 1);
}

std::int64_t expected_row_ns(Slot& slot) {
  guess_draw_ns(slot);
  return slot.draw_ns * slot.receipt.events + slot.parcel->sequence.plan_cost_ns();
}

/// Whether the slot is away for a plan that is sooner made than waited for.
bool claimable(const Slot& slot) {
  return slot.away_for == Chore::plan && slot.desk == Desk::plans &&
         slot.plan_ns <= costs::claimable_plan_ns;
}

std::int32_t samplers_for(std::span<Slot* const> rows, std::int32_t workers) {
  std::int64_t total_ns = 0;
  std::int64_t longest_ns = 0;
  for (Slot* slot : rows) {
    const std::int64_t row_ns = expected_row_ns(*slot);
    total_ns += row_ns;
    longest_ns = std::max(longest_ns, row_ns);
  }
  return costs::samplers_for(total_ns, longest_ns, rows.size(), workers);
}

/// A slow row that is begun last keeps the whole step waiting while the other threads are idle.
void put_longest_first(std::span<Slot*> rows) {
  const auto expected_ns = [](const Slot* slot) { return slot->draw_ns * slot->receipt.events; };
  std::iter_swap(rows.begin(), std::ranges::max_element(rows, {}, expected_ns));
}

bool is_unexpected(Code code) {
  return code == Code::internal_error || code == Code::host_error || code == Code::device_error;
}

}  // namespace

Courier::Courier(std::shared_ptr<Executor> executor, std::int32_t max_sequences)
    : executor_(std::move(executor)),
      workers_(executor_->workers()),
      scalar_(executor_->scalar()),
      meter_(executor_->observer()),
      table_(max_sequences) {
  const std::size_t slots = table_.slots().size();
  board_ =
      std::make_shared<WorkBoard>(static_cast<std::int32_t>(slots), scalar_, executor_->tracer());
  queued_.reserve(slots);
  queued_for_device_.reserve(slots);
  plans_wanted_.reserve(slots);
}

Courier::~Courier() {
  for (const Slot& slot : table_.slots()) {
    if (slot.away_for != Chore::none) take_back(slot);
  }
  while (parcels_away_ > 0) {
    wakeup().lower();
    if (!note_return(board_->take_returned())) wakeup().wait(std::chrono::hours(1));
  }
}

TOMBOLA_STEP_PATH Wakeup& Courier::wakeup() { return board_->wakeup(); }

void Courier::admit(Slot& slot, bool here) noexcept {
  for (const std::unique_ptr<Parcel>& sibling : slot.parcel->siblings) {
    table_[sibling->slot].away_for = Chore::admit;
    table_[sibling->slot].carrier = slot.index;
  }
  if (here || workers_ == 0) return run_here(slot, Chore::admit);
  send_to_prepare(slot, Chore::admit);
}

void Courier::close(Slot& slot) noexcept {
  outbox_.cancel(slot.id);
  table_.close(slot);
  if (slot.group) slot.group->cancel();
  if (slot.row_state != RowState::on_device) table_.release_device_slot(slot);
  if (slot.parcel) return retire(slot);
  if (slot.carrier != slot.index) return;

  // Work that nobody has begun is dropped, unless other samples need the same prompt.
  std::unique_ptr<Parcel> parcel = take_back(slot);
  if (parcel && (slot.group || parcel->siblings.empty())) return take_in(std::move(parcel));
  if (parcel) {
    slot.parcel = std::move(parcel);
    send_to_prepare(slot, Chore::admit);
  }
  // A parked row has borrowed nothing yet, so it need not wait for the actor.
  if (slot.row_state == RowState::parked && !slot.group) deliver(slot);
}

bool Courier::ready(const Slot& slot) const noexcept {
  if (slot.row_state != RowState::none) return false;
  return slot.parcel ? !keeps_apart(slot) || slot.parcel->sequence.planned() : claimable(slot);
}

void Courier::add_row(Slot& slot) noexcept {
  slot.row_state = RowState::parked;
  if (slot.parcel || (claimable(slot) && recall(slot))) queue_row(slot);
}

bool Courier::seek_masks(Slot& slot) noexcept {
  if (!slot.parcel || !slot.has_processor) return slot.parcel != nullptr;
  kernels::Sequence& sequence = slot.parcel->sequence;
  if (slot.order.memory == Memory::device && sequence.live()) {
    Status status = guarded([&] {
      sequence.foresee(slot.order.row.draft);
      return Status{};
    });
    if (!status.ok()) sequence.fail(std::move(status));
  }
  if (sequence.planned()) return true;
  if (workers_ > 0) {
    send_to_processor(slot, Chore::plan);
    return false;
  }
  plan_here(*slot.parcel);
  return true;
}

void Courier::start_rows() noexcept {
  // After a forward pass every cache is cold, so a row that cannot be shared out is not weighed.
  const bool has_choice = queued_.size() > 1 && workers_ > 0;
  const std::int32_t samplers = has_choice ? samplers_for(queued_, workers_) : 0;
  if (samplers > 0) put_longest_first(queued_);
  // The samplers wake while the later rows are being left for them.
  const std::size_t first_rows =
      std::min(queued_.size(), 2 * static_cast<std::size_t>(samplers + 1));
  for (std::size_t row = 0; row < queued_.size(); ++row) {
    Slot* const slot = queued_[row];
    slot->parcel->timed = has_choice;
    slot->row_state = RowState::drawing;
    ++rows_away_;
    if (samplers > 0) {
      send(*slot, Chore::draw, Desk::rows);
    } else {
      run_here(*slot, Chore::draw);
    }
    if (samplers > 0 && row + 1 == first_rows) board_->call_samplers(*executor_, samplers);
  }
  // One that has begun meanwhile may have found the board empty, and left.
  if (samplers > 0 && queued_.size() > first_rows) board_->call_samplers(*executor_, samplers);
  queued_.clear();
}

TOMBOLA_STEP_PATH void Courier::draw_alone(Slot& slot, std::vector<Event>& events) noexcept {
  Parcel& parcel = *slot.parcel;
  // What follows the draw is fetched during it.
  if (parcel.sequence.live()) parcel.sequence.history().prefetch_for_append();
  __builtin_prefetch(&wakeup());
  __builtin_prefetch(events.data());
  parcel.chore = Chore::draw;
  parcel.events.swap(events);  // The event is made where the host will read it.
  run_chore(parcel, scalar_, executor_->tracer());
  parcel.events.swap(events);
  note_times(parcel);
  Event& event = events.back();
  event.sequence = slot.id;
  log_if_unexpected(event.status);
  want_plan(slot);
}

bool Courier::help() noexcept {
  std::unique_ptr<Parcel> parcel = rows_away_ > 0 ? note_return(board_->take_any_row()) : nullptr;
  if (!parcel) return false;
  run_chore(*parcel, scalar_, executor_->tracer());
  take_in(std::move(parcel));
  return true;
}

void Courier::finish_row(Slot& slot) noexcept { slot.group ? gather(slot) : deliver(slot); }

TOMBOLA_STEP_PATH void Courier::want_plan(Slot& slot) noexcept {
  if (slot.plan_wanted || slot.parcel->sequence.planned()) return;
  slot.plan_wanted = true;
  plans_wanted_.push_back(&slot);
}

TOMBOLA_STEP_PATH void Courier::start_plans() noexcept {
  if (plans_wanted_.empty()) return;
  std::erase_if(plans_wanted_, [](Slot* slot) {
    slot->plan_wanted = false;
    return !slot->parcel || slot->row_state != RowState::none;
  });
  std::int64_t total_ns = 0;
  for (Slot* slot : plans_wanted_) {
    slot->plan_ns = slot->parcel->sequence.plan_cost_ns();
    if (!keeps_apart(*slot)) total_ns += slot->plan_ns;
  }
  std::int64_t sent = 0;
  for (Slot* slot : plans_wanted_) {
    if (keeps_apart(*slot)) {
      if (!slot->parcel->sequence.planned()) send_to_processor(*slot, Chore::plan);
    } else if (workers_ == 0 || total_ns <= costs::inline_plans_ns) {
      plan_here(*slot->parcel);
    } else {
      send(*slot, Chore::plan, Desk::plans);
      ++sent;
    }
  }
  plans_wanted_.clear();
  if (sent == 0) return;
  const std::int64_t wanted = 1 + total_ns / costs::work_per_sampler_ns;
  const std::int64_t samplers = std::min({wanted, sent, std::int64_t{workers_}});
  board_->call_samplers(*executor_, static_cast<std::int32_t>(samplers));
}

void Courier::plan_here(Parcel& parcel) noexcept {
  parcel.chore = Chore::plan;
  run_chore(parcel, scalar_, executor_->tracer());
  note_times(parcel);
}

TOMBOLA_STEP_PATH bool Courier::collect() noexcept {
  bool any = false;
  while (parcels_away_ > 0) {
    std::unique_ptr<Parcel> parcel = note_return(board_->take_returned());
    if (!parcel) break;
    take_in(std::move(parcel));
    any = true;
  }
  return any;
}

bool Courier::claim(Slot& slot) noexcept {
  if (slot.away_for == Chore::none) return false;
  std::unique_ptr<Parcel> parcel = take_back(slot);
  if (!parcel) return false;
  run_chore(*parcel, scalar_, executor_->tracer());
  take_in(std::move(parcel));
  return true;
}

void Courier::pause(std::chrono::nanoseconds timeout, bool spin) noexcept {
  const Stopwatch stopwatch;
  const std::int64_t spin_ns = spin ? std::min(costs::spin_ns, timeout.count()) : 0;
  while (!wakeup().raised() && stopwatch.elapsed_ns() < spin_ns) relax_core();
  wakeup().wait(timeout - std::chrono::nanoseconds(spin_ns));
}

/// Takes back a plan that nobody has begun. The draw will make it first.
bool Courier::recall(Slot& slot) noexcept {
  slot.parcel = take_back(slot);
  if (!slot.parcel) return false;
  slot.away_for = Chore::none;
  slot.parcel->times = {};
  return true;
}

void Courier::send(Slot& slot, Chore chore, Desk desk) noexcept {
  slot.parcel->chore = slot.away_for = chore;
  slot.desk = desk;
  slot.carrier = slot.index;
  slot.parcel->times.offered_ns = slot.sent_ns = now_ns();
  ++parcels_away_;
  board_->offer(std::move(slot.parcel), desk);
}

void Courier::send_to_prepare(Slot& slot, Chore chore) noexcept {
  if (slot.has_processor) return send_to_processor(slot, chore);
  send(slot, chore, Desk::preparations);
  board_->call_preprocessors(*executor_);
}

void Courier::send_to_processor(Slot& slot, Chore chore) noexcept {
  send(slot, chore, Desk::processors);
  board_->call_processor(*executor_);
}

std::unique_ptr<Parcel> Courier::take_back(const Slot& slot) noexcept {
  return note_return(board_->take_back(slot.carrier, table_[slot.carrier].desk));
}

std::unique_ptr<Parcel> Courier::note_return(std::unique_ptr<Parcel> parcel) noexcept {
  if (parcel) --parcels_away_;
  return parcel;
}

void Courier::run_here(Slot& slot, Chore chore) noexcept {
  slot.parcel->chore = chore;
  run_chore(*slot.parcel, scalar_, executor_->tracer());
  take_in(std::move(slot.parcel));
}

TOMBOLA_STEP_PATH void Courier::note_times(Parcel& parcel) noexcept {
  const ChoreTimes times = std::exchange(parcel.times, {});
  if (times.begun_ns == 0 || parcel.chore == Chore::dispose) return;
  if (times.offered_ns != 0) meter_.queue_wait.add(times.begun_ns - times.offered_ns);
  if (times.planned_ns != 0) meter_.plan.add(times.planned_ns - times.begun_ns);
  if (parcel.chore == Chore::admit) meter_.admission.add(times.own_ns());
  if (parcel.chore == Chore::plan) meter_.plan.add(times.own_ns());
  if (parcel.chore == Chore::draw) meter_.draw.add(times.own_ns());
}

// NOLINTNEXTLINE(misc-no-recursion): siblings have no siblings.
void Courier::take_in(std::unique_ptr<Parcel> parcel) noexcept {
  if (!parcel->search) {
    for (std::unique_ptr<Parcel>& sibling : parcel->siblings) take_in(std::move(sibling));
    parcel->siblings.clear();
  }
  const std::int64_t chore_ns = parcel->times.own_ns();
  note_times(*parcel);
  Slot& slot = table_[parcel->slot];
  slot.parcel = std::move(parcel);
  slot.away_for = Chore::none;
  arrivals_ = true;

  if (slot.row_state == RowState::drawing) {
    --rows_away_;
    // A thread that lost its core during one draw must not make the next step look large.
    if (slot.parcel->timed) {
      const std::int64_t links = std::max<std::int64_t>(std::ssize(slot.parcel->events), 1);
      slot.draw_ns = std::min(chore_ns / links, 2 * slot.draw_ns);
    }
    slot.group ? deliver_group(slot) : deliver(slot);
  } else if (slot.row_state == RowState::parked) {
    queue_row(slot);
  } else {
    retire(slot);
  }
}

void Courier::queue_row(Slot& slot) noexcept {
  if (!slot.open) return finish_row(slot);
  if (!seek_masks(slot)) return;
  if (slot.order.memory == Memory::device) {
    slot.row_state = RowState::queued;
    return queued_for_device_.push_back(&slot);
  }
  std::swap(slot.order, slot.parcel->input);
  slot.group ? gather(slot) : queue_draw(slot);
}

void Courier::queue_draw(Slot& slot) noexcept {
  // A processor is called between the tokens of a draft, and when a beam forks or drops.
  if (keeps_apart(slot) && (slot.group || !slot.parcel->input.row.draft.empty())) {
    slot.parcel->timed = false;
    slot.row_state = RowState::drawing;
    ++rows_away_;
    return send_to_processor(slot, Chore::draw);
  }
  slot.row_state = RowState::queued;
  queued_.push_back(&slot);
}

void Courier::gather(Slot& beam) noexcept {
  beam.row_state = RowState::gathered;
  if (!beam.group->complete()) return;
  Slot& first = beam.group->pack();
  if (first.group->ended()) return deliver_group(first);
  guess_draw_ns(first);  // At a later step the first beam may be idle, and tell nothing.
  queue_draw(first);
}

void Courier::deliver_group(Slot& first) noexcept {
  // Delivering may recycle the last slot that holds the group.
  const std::shared_ptr<BeamGroup> group = first.group;
  group->unpack();
  for (Slot* member : group->members()) deliver(*member);
}

void Courier::deliver(Slot& slot) noexcept {
  slot.row_state = RowState::none;
  if (!slot.open) {
    Event event = cancelled_event();
    outbox_.deliver(slot.receipt, slot.id, {&event, 1});
    return retire(slot);
  }
  std::vector<Event>& events = slot.parcel->events;
  log_if_unexpected(events.back().status);
  outbox_.deliver(slot.receipt, slot.id, events);
  events.clear();
  want_plan(slot);
}

void Courier::log_if_unexpected(const Status& status) noexcept {
  if (is_unexpected(status.code)) executor_->log(Severity::warning, status.message);
}

/// Frees a closed slot once nothing else refers to it.
void Courier::retire(Slot& slot) noexcept {
  if (slot.open || !slot.parcel || slot.row_state != RowState::none) return;
  if (std::exchange(slot.plan_wanted, false)) std::erase(plans_wanted_, &slot);
  const bool heavy = slot.parcel->admittance || slot.parcel->sequence.heavy();
  if (!heavy || workers_ == 0) return table_.recycle(slot);
  table_.release_device_slot(slot);
  send_to_prepare(slot, Chore::dispose);
}

}  // namespace tombola::actors
