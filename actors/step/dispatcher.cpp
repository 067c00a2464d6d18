#include "actors/step/dispatcher.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

#include "actors/system/stopwatch.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {

Dispatcher::Dispatcher(std::shared_ptr<Executor> executor)
    : executor_(std::move(executor)),
      workers_(executor_->workers()),
      inbox_(std::make_shared<Inbox>(executor_->tracer())),
      meter_(executor_->observer()) {}

void Dispatcher::send(SlotList& slots, TaskKind kind, Queue queue, std::int32_t actors) noexcept {
  BatchPool& pool = pool_of(queue);
  const std::size_t count = slots.size();
  const bool has_batch = take_batch(pool, count);
  const auto pooled = has_batch ? std::prev(pool.in_use.end()) : pool.in_use.end();
  const std::int64_t sent_ns = now_ns();
  tasks_away_ += count;

  for (std::size_t item = count; item-- > 0;) {
    Slot& slot = slots.front();
    slots.pop_front();
    assert(slot.at_home());
    slot.kind = kind;
    slot.carrier = &slot;
    slot.times = {.sent_ns = sent_ns};
    slot.dispatch = {.queue = queue,
                     .batch = pooled,
                     .item = item,
                     .sent_ns = sent_ns,
                     .open_sequences = slot.companions().size() + 1};
    for (Task* companion : slot.companions()) slot_of(companion).carrier = &slot;
    if (has_batch) {
      pooled->batch->put(item, slot);
    } else {
      run_and_reply(slot, *inbox_, *executor_);
    }
  }
  if (!has_batch) return;

  TaskBatch& batch = *pooled->batch;
  batch.offer(count);
  // Messages that are still unread from the batch's last use will serve these tasks too.
  const std::int32_t missing = actors - batch.unread_messages();
  if (missing <= 0) return;
  batch.note_sent(missing);
  if (send_message(queue, pooled->batch, missing)) return;
  batch.note_read(missing);  // There was no memory for the message, so the tasks are done here.
  while (Task* task = batch.claim_next()) run_and_reply(*task, *inbox_, *executor_);
}

void Dispatcher::send(Slot& slot, TaskKind kind) noexcept {
  const Queue to_preprocessor = kind == TaskKind::admit ? Queue::admissions : Queue::disposals;
  SlotList alone;
  slot.unlink();
  alone.push_back(slot);
  send(alone, kind, slot.has_processor ? Queue::processors : to_preprocessor, 1);
}

/// Puts an empty batch at the end of those in use. False if there is no memory for one.
bool Dispatcher::take_batch(BatchPool& pool, std::size_t sequences) noexcept {
  try {
    if (pool.spare.empty()) pool.spare.emplace_back();
    PooledBatch& pooled = pool.spare.back();
    if (!pooled.batch || pooled.batch->capacity() < sequences) {
      pooled.batch = std::make_shared<TaskBatch>(std::bit_ceil(sequences), inbox_);
    }
    pooled.sequences_away = sequences;
  } catch (const std::bad_alloc&) {
    return false;
  }
  pool.in_use.splice(pool.in_use.end(), pool.spare, std::prev(pool.spare.end()));
  return true;
}

bool Dispatcher::send_message(Queue queue, const std::shared_ptr<TaskBatch>& batch,
                              std::int32_t actors) noexcept {
  switch (queue) {
    case Queue::admissions: return executor_->send(Admit{batch});
    case Queue::disposals: return executor_->send(Dispose{batch});
    case Queue::plans: return executor_->send(Plan{batch, actors - 1});
    case Queue::rows:
    case Queue::heavy_rows: return executor_->send(Draw{batch, actors - 1});
    case Queue::processors: return executor_->send(Process{batch});
  }
  return false;
}

TOMBOLA_STEP_PATH void Dispatcher::run_here(Slot& slot, TaskKind kind) noexcept {
  assert(slot.at_home());
  slot.kind = kind;
  run_task(slot, *executor_);
  note_times(slot);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a reply is never valueless.
TOMBOLA_STEP_PATH std::optional<Reply> Dispatcher::take_reply() noexcept {
  const std::optional<Reply> reply = tasks_away_ > 0 ? inbox_->take() : std::nullopt;
  if (!reply) return reply;
  Slot& slot = slot_of(std::visit([](const auto& each) { return each.sequence; }, *reply));
  bring_home(slot);
  note_times(slot);
  return reply;
}

bool Dispatcher::take_back(Slot& carrier) noexcept {
  assert(carrier.carrier == &carrier);
  const Dispatch& sent = carrier.dispatch;
  if (sent.batch == pool_of(sent.queue).in_use.end()) return false;  // It was done in `send`.
  if (!sent.batch->batch->claim(sent.item)) return false;
  bring_home(carrier);
  return true;
}

Slot* Dispatcher::take_back_any_row() noexcept {
  for (const PooledBatch& pooled : pool_of(Queue::rows).in_use) {
    if (Task* task = pooled.batch->claim_next()) {
      bring_home(slot_of(task));
      return &slot_of(task);
    }
  }
  return nullptr;
}

void Dispatcher::recall_all(std::list<Slot>& slots) noexcept {
  for (Slot& slot : slots) {
    slot.cancelled = true;
    if (slot.carrier == &slot) take_back(slot);
  }
  while (tasks_away_ > 0) {
    inbox_->wakeup().lower();
    if (!take_reply()) inbox_->wakeup().wait(std::chrono::hours(1));
  }
}

void Dispatcher::bring_home(Slot& carrier) noexcept {
  --tasks_away_;
  carrier.carrier = nullptr;
  for (Task* companion : carrier.companions()) slot_of(companion).carrier = nullptr;
  const auto pooled = carrier.dispatch.batch;
  BatchPool& pool = pool_of(carrier.dispatch.queue);
  if (pooled != pool.in_use.end() && --pooled->sequences_away == 0) {
    pool.spare.splice(pool.spare.end(), pool.in_use, pooled);
  }
}

TOMBOLA_STEP_PATH void Dispatcher::note_times(Slot& slot) noexcept {
  const TaskTimes times = std::exchange(slot.times, {});
  slot.task_ns = times.own_ns();
  if (slot.kind == TaskKind::dispose || slot.kind == TaskKind::score) return;
  if (times.sent_ns != 0) meter_.queue_wait.add(times.begun_ns - times.sent_ns);
  if (times.planned_ns != 0) meter_.plan.add(times.planned_ns - times.begun_ns);
  if (slot.kind == TaskKind::admit) meter_.admission.add(times.own_ns());
  if (slot.kind == TaskKind::plan) meter_.plan.add(times.own_ns());
  if (slot.kind == TaskKind::draw) meter_.draw.add(times.own_ns());
}

}  // namespace tombola::actors
