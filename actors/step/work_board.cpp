#include "actors/step/work_board.hpp"

#include <boost/lockfree/queue.hpp>
#include <vector>

namespace tombola::actors {
namespace {

/// Enough for a burst of requests to reach every preprocessor.
constexpr std::int32_t max_preprocessors_called = 8;

}  // namespace

/// Tasks in the order of their arrival. Each lies in the cell of its slot, and whoever empties
/// the cell owns it. The queue lists a slot at most once, so it cannot overflow.
class WorkBoard::Lane {
 public:
  explicit Lane(std::size_t slots) : cells_(slots), listed_slots_(slots) {}
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() {
    while (take_next()) {
    }
  }

  void put(std::unique_ptr<Task> task) {
    const std::int32_t slot = task->slot;
    Cell& cell = cells_[slot];
    cell.task.store(task.release());
    if (!cell.listed.exchange(true)) listed_slots_.bounded_push(slot);
  }

  std::unique_ptr<Task> take(std::int32_t slot) {
    return std::unique_ptr<Task>(cells_[slot].task.exchange(nullptr));
  }

  std::unique_ptr<Task> take_next() {
    for (std::int32_t slot = 0; listed_slots_.pop(slot);) {
      cells_[slot].listed.store(false);
      if (std::unique_ptr<Task> task = take(slot)) return task;
    }
    return nullptr;
  }

 private:
  struct Cell {
    std::atomic<Task*> task = nullptr;
    std::atomic<bool> listed = false;
  };

  std::vector<Cell> cells_;
  boost::lockfree::queue<std::int32_t> listed_slots_;
};

struct WorkBoard::Queues {
  explicit Queues(std::size_t slots)
      : preparations(slots), plans(slots), rows(slots), processors(slots), returned(slots) {}

  Lane preparations;
  Lane plans;
  Lane rows;
  Lane processors;
  Lane returned;
};

WorkBoard::WorkBoard(std::int32_t slots, bool scalar, Tracer& tracer)
    : queues_(std::make_unique<Queues>(static_cast<std::size_t>(slots))),
      scalar_(scalar),
      tracer_(tracer) {}

WorkBoard::~WorkBoard() = default;

void WorkBoard::prepare() noexcept {
  --preprocessors_called_;
  while (std::unique_ptr<Task> task = queues_->preparations.take_next()) {
    run_and_return(std::move(task));
  }
}

void WorkBoard::sample() noexcept {
  --samplers_called_;
  for (;;) {
    std::unique_ptr<Task> task = queues_->rows.take_next();
    if (!task) task = queues_->plans.take_next();
    if (!task) return;
    run_and_return(std::move(task));
  }
}

void WorkBoard::process() noexcept {
  --processors_called_;
  if (std::unique_ptr<Task> task = queues_->processors.take_next()) {
    --left_for_processors_;
    run_and_return(std::move(task));
  }
}

void WorkBoard::offer(std::unique_ptr<Task> task, Queue queue) noexcept {
  if (queue == Queue::processors) ++left_for_processors_;
  lane_of(queue).put(std::move(task));
}

void WorkBoard::call_preprocessors(Executor& executor) noexcept {
  if (preprocessors_called_.load() >= max_preprocessors_called) return;
  ++preprocessors_called_;
  try {
    executor.send_preprocessor(shared_from_this());
  } catch (...) {
    prepare();
  }
}

void WorkBoard::call_samplers(Executor& executor, std::int32_t count) noexcept {
  const std::int32_t missing = count - samplers_called_.load();
  if (missing <= 0) return;
  samplers_called_ += missing;
  try {
    executor.send_samplers(shared_from_this(), missing);
  } catch (...) {
    samplers_called_ -= missing - 1;
    sample();
  }
}

void WorkBoard::call_processor(Executor& executor) noexcept {
  // In this order, a visit that begins meanwhile can only cause one call too many.
  const std::int32_t wanted = left_for_processors_.load();
  if (processors_called_.load() >= wanted) return;
  ++processors_called_;
  try {
    executor.send_processor(shared_from_this());
  } catch (...) {
    process();
  }
}

std::unique_ptr<Task> WorkBoard::take_back(std::int32_t slot, Queue queue) noexcept {
  std::unique_ptr<Task> task = lane_of(queue).take(slot);
  if (task && queue == Queue::processors) --left_for_processors_;
  return task;
}

std::unique_ptr<Task> WorkBoard::take_any_row() noexcept { return queues_->rows.take_next(); }

std::unique_ptr<Task> WorkBoard::take_returned() noexcept { return queues_->returned.take_next(); }

WorkBoard::Lane& WorkBoard::lane_of(Queue queue) {
  if (queue == Queue::rows) return queues_->rows;
  if (queue == Queue::plans) return queues_->plans;
  return queue == Queue::processors ? queues_->processors : queues_->preparations;
}

void WorkBoard::run_and_return(std::unique_ptr<Task> task) noexcept {
  run_task(*task, scalar_, tracer_);
  queues_->returned.put(std::move(task));
  wakeup_.raise();
}

}  // namespace tombola::actors
