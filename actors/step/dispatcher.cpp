#include "actors/step/dispatcher.hpp"

#include <algorithm>

#include "actors/step/beam_group.hpp"
#include "actors/step/costs.hpp"
#include "actors/step/work_board.hpp"
#include "actors/system/stopwatch.hpp"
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
  const kernels::Program& program = slot.task->sequence.program();
  const bool weighs_all = program.opening.mass_scale != 0 || program.top_logprobs >= 0;
  slot.draw_ns = costs::first_draw_ns(program.vocabulary_size, weighs_all) *
                 (std::ssize(slot.task->siblings) + 1);
}

std::int64_t expected_row_ns(Slot& slot) {
  guess_draw_ns(slot);
  return slot.draw_ns * slot.receipt.events + slot.task->sequence.plan_cost_ns();
}

/// Whether the slot is away for a plan that is sooner made than waited for.
bool claimable(const Slot& slot) {
  return slot.away_for == TaskKind::plan && slot.queue == Queue::plans &&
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

Dispatcher::Dispatcher(std::shared_ptr<Executor> executor, std::int32_t max_sequences)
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

Dispatcher::~Dispatcher() {
  for (const Slot& slot : table_.slots()) {
    if (slot.away_for != TaskKind::none) take_back(slot);
  }
  while (tasks_away_ > 0) {
    wakeup().lower();
    if (!note_return(board_->take_returned())) wakeup().wait(std::chrono::hours(1));
  }
}

TOMBOLA_STEP_PATH Wakeup& Dispatcher::wakeup() { return board_->wakeup(); }

void Dispatcher::admit(Slot& slot, bool here) noexcept {
  for (const std::unique_ptr<Task>& sibling : slot.task->siblings) {
    table_[sibling->slot].away_for = TaskKind::admit;
    table_[sibling->slot].carrier = slot.index;
  }
  if (here || workers_ == 0) return run_here(slot, TaskKind::admit);
  send_to_prepare(slot, TaskKind::admit);
}

void Dispatcher::close(Slot& slot) noexcept {
  outbox_.cancel(slot.id);
  table_.close(slot);
  if (slot.group) slot.group->cancel();
  if (slot.row_state != RowState::on_device) table_.release_device_slot(slot);
  if (slot.task) return retire(slot);
  if (slot.carrier != slot.index) return;

  // Work that nobody has begun is dropped, unless other samples need the same prompt.
  std::unique_ptr<Task> task = take_back(slot);
  if (task && (slot.group || task->siblings.empty())) return take_in(std::move(task));
  if (task) {
    slot.task = std::move(task);
    send_to_prepare(slot, TaskKind::admit);
  }
  // A parked row has borrowed nothing yet, so it need not wait for the actor.
  if (slot.row_state == RowState::parked && !slot.group) deliver(slot);
}

bool Dispatcher::ready(const Slot& slot) const noexcept {
  if (slot.row_state != RowState::none) return false;
  return slot.task ? !keeps_apart(slot) || slot.task->sequence.planned() : claimable(slot);
}

void Dispatcher::add_row(Slot& slot) noexcept {
  slot.row_state = RowState::parked;
  if (slot.task || (claimable(slot) && recall(slot))) queue_row(slot);
}

bool Dispatcher::seek_masks(Slot& slot) noexcept {
  if (!slot.task || !slot.has_processor) return slot.task != nullptr;
  kernels::Sequence& sequence = slot.task->sequence;
  if (slot.order.memory == Memory::device && sequence.live()) {
    Status status = guarded([&] {
      sequence.foresee(slot.order.row.draft);
      return Status{};
    });
    if (!status.ok()) sequence.fail(std::move(status));
  }
  if (sequence.planned()) return true;
  if (workers_ > 0) {
    send_to_processor(slot, TaskKind::plan);
    return false;
  }
  plan_here(*slot.task);
  return true;
}

void Dispatcher::start_rows() noexcept {
  // After a forward pass every cache is cold, so a row that cannot be shared out is not weighed.
  const bool has_choice = queued_.size() > 1 && workers_ > 0;
  const std::int32_t samplers = has_choice ? samplers_for(queued_, workers_) : 0;
  if (samplers > 0) put_longest_first(queued_);
  // The samplers wake while the later rows are being left for them.
  const std::size_t first_rows =
      std::min(queued_.size(), 2 * static_cast<std::size_t>(samplers + 1));
  for (std::size_t row = 0; row < queued_.size(); ++row) {
    Slot* const slot = queued_[row];
    slot->task->timed = has_choice;
    slot->row_state = RowState::drawing;
    ++rows_away_;
    if (samplers > 0) {
      send(*slot, TaskKind::draw, Queue::rows);
    } else {
      run_here(*slot, TaskKind::draw);
    }
    if (samplers > 0 && row + 1 == first_rows) board_->call_samplers(*executor_, samplers);
  }
  // One that has begun meanwhile may have found the board empty, and left.
  if (samplers > 0 && queued_.size() > first_rows) board_->call_samplers(*executor_, samplers);
  queued_.clear();
}

TOMBOLA_STEP_PATH void Dispatcher::draw_alone(Slot& slot, std::vector<Event>& events) noexcept {
  Task& task = *slot.task;
  // What follows the draw is fetched during it.
  if (task.sequence.live()) task.sequence.history().prefetch_for_append();
  __builtin_prefetch(&wakeup());
  __builtin_prefetch(events.data());
  task.chore = TaskKind::draw;
  task.events.swap(events);  // The event is made where the host will read it.
  run_task(task, scalar_, executor_->tracer());
  task.events.swap(events);
  note_times(task);
  Event& event = events.back();
  event.sequence = slot.id;
  log_if_unexpected(event.status);
  want_plan(slot);
}

bool Dispatcher::help() noexcept {
  std::unique_ptr<Task> task = rows_away_ > 0 ? note_return(board_->take_any_row()) : nullptr;
  if (!task) return false;
  run_task(*task, scalar_, executor_->tracer());
  take_in(std::move(task));
  return true;
}

void Dispatcher::finish_row(Slot& slot) noexcept { slot.group ? gather(slot) : deliver(slot); }

TOMBOLA_STEP_PATH void Dispatcher::want_plan(Slot& slot) noexcept {
  if (slot.plan_wanted || slot.task->sequence.planned()) return;
  slot.plan_wanted = true;
  plans_wanted_.push_back(&slot);
}

TOMBOLA_STEP_PATH void Dispatcher::start_plans() noexcept {
  if (plans_wanted_.empty()) return;
  std::erase_if(plans_wanted_, [](Slot* slot) {
    slot->plan_wanted = false;
    return !slot->task || slot->row_state != RowState::none;
  });
  std::int64_t total_ns = 0;
  for (Slot* slot : plans_wanted_) {
    slot->plan_ns = slot->task->sequence.plan_cost_ns();
    if (!keeps_apart(*slot)) total_ns += slot->plan_ns;
  }
  std::int64_t sent = 0;
  for (Slot* slot : plans_wanted_) {
    if (keeps_apart(*slot)) {
      if (!slot->task->sequence.planned()) send_to_processor(*slot, TaskKind::plan);
    } else if (workers_ == 0 || total_ns <= costs::inline_plans_ns) {
      plan_here(*slot->task);
    } else {
      send(*slot, TaskKind::plan, Queue::plans);
      ++sent;
    }
  }
  plans_wanted_.clear();
  if (sent == 0) return;
  const std::int64_t wanted = 1 + total_ns / costs::work_per_sampler_ns;
  const std::int64_t samplers = std::min({wanted, sent, std::int64_t{workers_}});
  board_->call_samplers(*executor_, static_cast<std::int32_t>(samplers));
}

void Dispatcher::plan_here(Task& task) noexcept {
  task.chore = TaskKind::plan;
  run_task(task, scalar_, executor_->tracer());
  note_times(task);
}

TOMBOLA_STEP_PATH bool Dispatcher::collect() noexcept {
  bool any = false;
  while (tasks_away_ > 0) {
    std::unique_ptr<Task> task = note_return(board_->take_returned());
    if (!task) break;
    take_in(std::move(task));
    any = true;
  }
  return any;
}

bool Dispatcher::claim(Slot& slot) noexcept {
  if (slot.away_for == TaskKind::none) return false;
  std::unique_ptr<Task> task = take_back(slot);
  if (!task) return false;
  run_task(*task, scalar_, executor_->tracer());
  take_in(std::move(task));
  return true;
}

void Dispatcher::pause(std::chrono::nanoseconds timeout, bool spin) noexcept {
  const Stopwatch stopwatch;
  const std::int64_t spin_ns = spin ? std::min(costs::spin_ns, timeout.count()) : 0;
  while (!wakeup().raised() && stopwatch.elapsed_ns() < spin_ns) relax_core();
  wakeup().wait(timeout - std::chrono::nanoseconds(spin_ns));
}

/// Takes back a plan that nobody has begun. The draw will make it first.
bool Dispatcher::recall(Slot& slot) noexcept {
  slot.task = take_back(slot);
  if (!slot.task) return false;
  slot.away_for = TaskKind::none;
  slot.task->times = {};
  return true;
}

void Dispatcher::send(Slot& slot, TaskKind chore, Queue queue) noexcept {
  slot.task->chore = slot.away_for = chore;
  slot.queue = queue;
  slot.carrier = slot.index;
  slot.task->times.offered_ns = slot.sent_ns = now_ns();
  ++tasks_away_;
  board_->offer(std::move(slot.task), queue);
}

void Dispatcher::send_to_prepare(Slot& slot, TaskKind chore) noexcept {
  if (slot.has_processor) return send_to_processor(slot, chore);
  send(slot, chore, Queue::preparations);
  board_->call_preprocessors(*executor_);
}

void Dispatcher::send_to_processor(Slot& slot, TaskKind chore) noexcept {
  send(slot, chore, Queue::processors);
  board_->call_processor(*executor_);
}

std::unique_ptr<Task> Dispatcher::take_back(const Slot& slot) noexcept {
  return note_return(board_->take_back(slot.carrier, table_[slot.carrier].queue));
}

std::unique_ptr<Task> Dispatcher::note_return(std::unique_ptr<Task> task) noexcept {
  if (task) --tasks_away_;
  return task;
}

void Dispatcher::run_here(Slot& slot, TaskKind chore) noexcept {
  slot.task->chore = chore;
  run_task(*slot.task, scalar_, executor_->tracer());
  take_in(std::move(slot.task));
}

TOMBOLA_STEP_PATH void Dispatcher::note_times(Task& task) noexcept {
  const TaskTimes times = std::exchange(task.times, {});
  if (times.begun_ns == 0 || task.chore == TaskKind::dispose) return;
  if (times.offered_ns != 0) meter_.queue_wait.add(times.begun_ns - times.offered_ns);
  if (times.planned_ns != 0) meter_.plan.add(times.planned_ns - times.begun_ns);
  if (task.chore == TaskKind::admit) meter_.admission.add(times.own_ns());
  if (task.chore == TaskKind::plan) meter_.plan.add(times.own_ns());
  if (task.chore == TaskKind::draw) meter_.draw.add(times.own_ns());
}

// NOLINTNEXTLINE(misc-no-recursion): siblings have no siblings.
void Dispatcher::take_in(std::unique_ptr<Task> task) noexcept {
  if (!task->search) {
    for (std::unique_ptr<Task>& sibling : task->siblings) take_in(std::move(sibling));
    task->siblings.clear();
  }
  const std::int64_t chore_ns = task->times.own_ns();
  note_times(*task);
  Slot& slot = table_[task->slot];
  slot.task = std::move(task);
  slot.away_for = TaskKind::none;
  arrivals_ = true;

  if (slot.row_state == RowState::drawing) {
    --rows_away_;
    // A thread that lost its core during one draw must not make the next step look large.
    if (slot.task->timed) {
      const std::int64_t links = std::max<std::int64_t>(std::ssize(slot.task->events), 1);
      slot.draw_ns = std::min(chore_ns / links, 2 * slot.draw_ns);
    }
    slot.group ? deliver_group(slot) : deliver(slot);
  } else if (slot.row_state == RowState::parked) {
    queue_row(slot);
  } else {
    retire(slot);
  }
}

void Dispatcher::queue_row(Slot& slot) noexcept {
  if (!slot.open) return finish_row(slot);
  if (!seek_masks(slot)) return;
  if (slot.order.memory == Memory::device) {
    slot.row_state = RowState::queued;
    return queued_for_device_.push_back(&slot);
  }
  std::swap(slot.order, slot.task->input);
  slot.group ? gather(slot) : queue_draw(slot);
}

void Dispatcher::queue_draw(Slot& slot) noexcept {
  // A processor is called between the tokens of a draft, and when a beam forks or drops.
  if (keeps_apart(slot) && (slot.group || !slot.task->input.row.draft.empty())) {
    slot.task->timed = false;
    slot.row_state = RowState::drawing;
    ++rows_away_;
    return send_to_processor(slot, TaskKind::draw);
  }
  slot.row_state = RowState::queued;
  queued_.push_back(&slot);
}

void Dispatcher::gather(Slot& beam) noexcept {
  beam.row_state = RowState::gathered;
  if (!beam.group->complete()) return;
  Slot& first = beam.group->pack();
  if (first.group->ended()) return deliver_group(first);
  guess_draw_ns(first);  // At a later step the first beam may be idle, and tell nothing.
  queue_draw(first);
}

void Dispatcher::deliver_group(Slot& first) noexcept {
  // Delivering may recycle the last slot that holds the group.
  const std::shared_ptr<BeamGroup> group = first.group;
  group->unpack();
  for (Slot* member : group->members()) deliver(*member);
}

void Dispatcher::deliver(Slot& slot) noexcept {
  slot.row_state = RowState::none;
  if (!slot.open) {
    Event event = cancelled_event();
    outbox_.deliver(slot.receipt, slot.id, {&event, 1});
    return retire(slot);
  }
  std::vector<Event>& events = slot.task->events;
  log_if_unexpected(events.back().status);
  outbox_.deliver(slot.receipt, slot.id, events);
  events.clear();
  want_plan(slot);
}

void Dispatcher::log_if_unexpected(const Status& status) noexcept {
  if (is_unexpected(status.code)) executor_->log(LogLevel::warning, status.message);
}

/// Frees a closed slot once nothing else refers to it.
void Dispatcher::retire(Slot& slot) noexcept {
  if (slot.open || !slot.task || slot.row_state != RowState::none) return;
  if (std::exchange(slot.plan_wanted, false)) std::erase(plans_wanted_, &slot);
  const bool heavy = slot.task->admittance || slot.task->sequence.heavy();
  if (!heavy || workers_ == 0) return table_.recycle(slot);
  table_.release_device_slot(slot);
  send_to_prepare(slot, TaskKind::dispose);
}

}  // namespace tombola::actors
