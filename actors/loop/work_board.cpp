#include "actors/loop/work_board.hpp"

#include <boost/lockfree/queue.hpp>
#include <vector>

namespace tombola::actors {
namespace {

/// Enough for a burst of requests to reach every preprocessor.
constexpr std::int32_t max_preprocessors_called = 8;

}  // namespace

/// Parcels in the order of their arrival. Each lies in the cell of its slot, and whoever empties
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

  void put(std::unique_ptr<Parcel> parcel) {
    const std::int32_t slot = parcel->slot;
    Cell& cell = cells_[slot];
    cell.parcel.store(parcel.release());
    if (!cell.listed.exchange(true)) listed_slots_.bounded_push(slot);
  }

  std::unique_ptr<Parcel> take(std::int32_t slot) {
    return std::unique_ptr<Parcel>(cells_[slot].parcel.exchange(nullptr));
  }

  std::unique_ptr<Parcel> take_next() {
    for (std::int32_t slot = 0; listed_slots_.pop(slot);) {
      cells_[slot].listed.store(false);
      if (std::unique_ptr<Parcel> parcel = take(slot)) return parcel;
    }
    return nullptr;
  }

 private:
  struct Cell {
    std::atomic<Parcel*> parcel = nullptr;
    std::atomic<bool> listed = false;
  };

  std::vector<Cell> cells_;
  boost::lockfree::queue<std::int32_t> listed_slots_;
};

struct WorkBoard::Queues {
  explicit Queues(std::size_t slots)
      : preparations(slots), plans(slots), rows(slots), returned(slots) {}

  Lane preparations;
  Lane plans;
  Lane rows;
  Lane returned;
};

WorkBoard::WorkBoard(std::int32_t slots, bool scalar, Tracer& tracer)
    : queues_(std::make_unique<Queues>(static_cast<std::size_t>(slots))),
      scalar_(scalar),
      tracer_(tracer) {}

WorkBoard::~WorkBoard() = default;

void WorkBoard::prepare() noexcept {
  --preprocessors_called_;
  while (std::unique_ptr<Parcel> parcel = queues_->preparations.take_next()) {
    run_and_return(std::move(parcel));
  }
}

void WorkBoard::sample() noexcept {
  --samplers_called_;
  for (;;) {
    std::unique_ptr<Parcel> parcel = queues_->rows.take_next();
    if (!parcel) parcel = queues_->plans.take_next();
    if (!parcel) return;
    const bool in_host_code =
        parcel->sequence.constraint() != nullptr && parcel->chore == Chore::plan;
    if (in_host_code) ++samplers_in_host_code_;
    run_and_return(std::move(parcel));
    if (in_host_code) --samplers_in_host_code_;
  }
}

void WorkBoard::offer(std::unique_ptr<Parcel> parcel) noexcept {
  Lane& lane = lane_of(parcel->chore);
  lane.put(std::move(parcel));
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

std::unique_ptr<Parcel> WorkBoard::take_back(std::int32_t slot, Chore chore) noexcept {
  return lane_of(chore).take(slot);
}

std::unique_ptr<Parcel> WorkBoard::take_any_row() noexcept { return queues_->rows.take_next(); }

std::unique_ptr<Parcel> WorkBoard::take_returned() noexcept {
  return queues_->returned.take_next();
}

WorkBoard::Lane& WorkBoard::lane_of(Chore chore) {
  if (chore == Chore::draw) return queues_->rows;
  return chore == Chore::plan ? queues_->plans : queues_->preparations;
}

void WorkBoard::run_and_return(std::unique_ptr<Parcel> parcel) noexcept {
  run_chore(*parcel, scalar_, tracer_);
  queues_->returned.put(std::move(parcel));
  wakeup_.raise();
}

}  // namespace tombola::actors
