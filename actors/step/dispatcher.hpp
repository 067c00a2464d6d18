#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "actors/step/event_buffer.hpp"
#include "actors/step/sequence_table.hpp"
#include "actors/system/executor.hpp"

namespace tombola::actors {

class Wakeup;
class WorkBoard;

/// Decides where each chore runs, sends tasks away, and takes them in again. It is used on the
/// loop's thread. Its lists have room for every slot, so it does not throw.
///
/// If there are workers, a chore that calls a host's processor goes to the processor threads. This
/// thread runs one only through `claim`, `plan_here` and `draw_alone`, for a call that has to wait
/// for that sequence in any case.
class Dispatcher {
 public:
  Dispatcher(std::shared_ptr<Executor> executor, std::int32_t max_sequences);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  /// Takes back what nobody has begun, and waits for the rest.
  ~Dispatcher();

  Executor& executor() { return *executor_; }
  LoopMeter& meter() { return meter_; }
  SequenceTable& table() { return table_; }
  EventBuffer& outbox() { return outbox_; }
  Wakeup& wakeup();

  /// The task has its admittance and its siblings.
  void admit(Slot& slot, bool here) noexcept;
  void close(Slot& slot) noexcept;

  /// Whether a row could be drawn with no wait worth the name.
  bool ready(const Slot& slot) const noexcept;

  /// The slot has its order and its receipt. The row is parked if its sequence is away.
  void add_row(Slot& slot) noexcept;

  /// Whether the task is at home, with the masks that the slot's order needs of its processor.
  /// Those that are missing are sent for.
  bool seek_masks(Slot& slot) noexcept;

  /// Draws the rows whose sequences are at hand, or offers them to the samplers.
  void start_rows() noexcept;
  bool has_rows_to_start() const { return !queued_.empty() || !queued_for_device_.empty(); }

  /// Parked device rows whose sequences have come back. Whoever launches one takes it out.
  std::vector<Slot*>& queued_for_device() { return queued_for_device_; }

  /// Draws the row that is ordered in the slot's task, with none of a step's bookkeeping. The
  /// slot has no group and no other row, the row has no draft, and `events` is empty, with room for
  /// one.
  void draw_alone(Slot& slot, std::vector<Event>& events) noexcept;

  /// Draws one row that no sampler has taken, if there is one.
  bool help() noexcept;

  /// The row's events are in its task, which is at home.
  void finish_row(Slot& slot) noexcept;

  /// The sequence has changed. `start_plans` will see to its plan.
  void want_plan(Slot& slot) noexcept;
  void start_plans() noexcept;

  /// Makes the plan of a task that is at home.
  void plan_here(Task& task) noexcept;

  /// Takes in the tasks that have come back, and says whether there were any.
  bool collect() noexcept;

  /// Does the chore that the slot's task is away for, unless an actor has begun it.
  bool claim(Slot& slot) noexcept;

  bool has_tasks_away() const { return tasks_away_ > 0; }

  /// Whether any task has come back since the last call.
  bool take_arrivals() noexcept { return std::exchange(arrivals_, false); }

  /// Waits for the wake-up to be raised, spinning at first if the host is waiting for an actor.
  void pause(std::chrono::nanoseconds timeout, bool spin) noexcept;

 private:
  bool keeps_apart(const Slot& slot) const { return slot.has_processor && workers_ > 0; }
  bool recall(Slot& slot) noexcept;
  void send(Slot& slot, TaskKind chore, Queue queue) noexcept;
  void send_to_prepare(Slot& slot, TaskKind chore) noexcept;
  void send_to_processor(Slot& slot, TaskKind chore) noexcept;
  std::unique_ptr<Task> take_back(const Slot& slot) noexcept;
  void run_here(Slot& slot, TaskKind chore) noexcept;
  std::unique_ptr<Task> note_return(std::unique_ptr<Task> task) noexcept;
  void note_times(Task& task) noexcept;
  void take_in(std::unique_ptr<Task> task) noexcept;
  void queue_row(Slot& slot) noexcept;
  void queue_draw(Slot& slot) noexcept;
  void gather(Slot& beam) noexcept;
  void deliver_group(Slot& first) noexcept;
  void deliver(Slot& slot) noexcept;
  void log_if_unexpected(const Status& status) noexcept;
  void retire(Slot& slot) noexcept;

  std::shared_ptr<Executor> executor_;
  std::int32_t workers_;
  bool scalar_;
  LoopMeter meter_;
  std::shared_ptr<WorkBoard> board_;
  SequenceTable table_;
  EventBuffer outbox_;
  std::vector<Slot*> queued_;
  std::vector<Slot*> queued_for_device_;
  std::vector<Slot*> plans_wanted_;
  std::int32_t tasks_away_ = 0;  ///< On the board or with an actor; siblings do not count.
  std::int32_t rows_away_ = 0;
  bool arrivals_ = false;
};

}  // namespace tombola::actors
