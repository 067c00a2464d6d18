#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "actors/step/sequence_table.hpp"
#include "actors/system/executor.hpp"
#include "actors/system/wakeup.hpp"

namespace tombola::actors {

/// Where a loop leaves tasks for the actors, and where they come back. A message only tells an
/// actor to look here, so a step needs no message per row, no row waits for a particular actor,
/// and the loop can take back whatever nobody has begun. Every queue has room for every slot.
///
/// The `Job` functions are for the actors; the rest are for the loop's thread.
class WorkBoard final : public Job, public std::enable_shared_from_this<WorkBoard> {
 public:
  WorkBoard(std::int32_t slots, bool scalar, Tracer& tracer);
  ~WorkBoard() override;

  void prepare() noexcept override;

  /// Rows come before plans, since the host is waiting for them.
  void sample() noexcept override;
  void process() noexcept override;

  /// Leaves a task for its chore. Somebody must then be called.
  void offer(std::unique_ptr<Task> task, Queue queue) noexcept;

  /// These see to it that so many visits are still to begin, which bounds the actors' mailboxes. If
  /// no message can be sent, the work is done here.
  void call_preprocessors(Executor& executor) noexcept;
  void call_samplers(Executor& executor, std::int32_t count) noexcept;

  /// For each task that is left for a processor.
  void call_processor(Executor& executor) noexcept;

  /// These return null if there is nothing to take.
  std::unique_ptr<Task> take_back(std::int32_t slot, Queue queue) noexcept;
  std::unique_ptr<Task> take_any_row() noexcept;
  std::unique_ptr<Task> take_returned() noexcept;

  Wakeup& wakeup() { return wakeup_; }

 private:
  class Lane;
  struct Queues;

  Lane& lane_of(Queue queue);
  void run_and_return(std::unique_ptr<Task> task) noexcept;

  std::unique_ptr<Queues> queues_;
  Wakeup wakeup_;
  bool scalar_;
  Tracer& tracer_;
  std::atomic<std::int32_t> preprocessors_called_ = 0;
  std::atomic<std::int32_t> samplers_called_ = 0;
  std::atomic<std::int32_t> processors_called_ = 0;
  std::atomic<std::int32_t> left_for_processors_ = 0;
};

}  // namespace tombola::actors
