#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>

#include "actors/step/batch.hpp"
#include "actors/step/slot.hpp"

namespace tombola::actors {

/// Sends a loop's sequences to the actors, and takes them in again. It is the only place where a
/// sequence changes hands. It is used on the loop's thread.
class Dispatcher {
 public:
  explicit Dispatcher(std::shared_ptr<Executor> executor);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  Executor& executor() { return *executor_; }
  std::int32_t workers() const { return workers_; }
  LoopMeter& meter() { return meter_; }
  Inbox& inbox() { return *inbox_; }

  /// Whether a task that calls the sequence's processor must go to the processor threads. The loop
  /// runs one itself only for a call that has to wait for that sequence in any case.
  bool keeps_apart(const Slot& slot) const { return slot.has_processor && workers_ > 0; }

  /// Sends the listed sequences as one batch, to that many actors, and empties the list. The first
  /// is claimed first. Without memory for a message, the tasks are done here and still reply.
  void send(SlotList& slots, TaskKind kind, Queue queue, std::int32_t actors) noexcept;

  /// Sends one sequence to the processor threads if it has a processor, or else to a preprocessor.
  void send(Slot& slot, TaskKind kind) noexcept;

  /// Does a task on this thread, for a sequence that is at home.
  void run_here(Slot& slot, TaskKind kind) noexcept;

  bool has_sequences_away() const { return tasks_away_ > 0; }

  /// These bring a sequence home, with its companions. The first takes a reply, if there is one.
  /// The others claim a task that no actor has begun, and leave it undone.
  std::optional<Reply> take_reply() noexcept;
  bool take_back(Slot& carrier) noexcept;
  Slot* take_back_any_row() noexcept;

  /// Before the slots are freed: stops what the actors have begun, and waits for them.
  void recall_all(std::list<Slot>& slots) noexcept;

 private:
  struct BatchPool {
    std::list<PooledBatch> in_use;
    std::list<PooledBatch> spare;
  };

  BatchPool& pool_of(Queue queue) { return pools_[static_cast<std::size_t>(queue)]; }
  bool take_batch(BatchPool& pool, std::size_t sequences) noexcept;
  bool send_message(Queue queue, const std::shared_ptr<TaskBatch>& batch,
                    std::int32_t actors) noexcept;
  void bring_home(Slot& carrier) noexcept;
  void note_times(Slot& slot) noexcept;

  std::shared_ptr<Executor> executor_;
  std::int32_t workers_;
  std::size_t tasks_away_ = 0;  ///< Companions do not count.
  std::shared_ptr<Inbox> inbox_;
  LoopMeter meter_;
  std::array<BatchPool, static_cast<std::size_t>(Queue::processors) + 1> pools_;
};

}  // namespace tombola::actors
