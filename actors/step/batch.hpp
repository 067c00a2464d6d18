#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "actors/step/inbox.hpp"
#include "actors/step/task.hpp"

namespace tombola::actors {

/// The sequences that a message carries. Each goes to whoever claims it first: any actor that has
/// the message, or the loop itself, which so never waits for an actor that has not begun.
///
/// The loop fills a batch again once all of its sequences are back. A message that is still unread
/// by then serves the new sequences, in place of a new message. So a batch never has more unread
/// messages than there are samplers, however far the actors fall behind.
class TaskBatch {
 public:
  TaskBatch(std::size_t capacity, std::shared_ptr<Inbox> reply_to)
      : items_(capacity), reply_to_(std::move(reply_to)) {}

  std::size_t capacity() const { return items_.size(); }
  Inbox& reply_to() { return *reply_to_; }

  /// The loop puts items 0 to `count` - 1, and then offers them. The last is claimed first.
  void put(std::size_t item, Task& task) noexcept { items_[item].store(&task); }
  void offer(std::size_t count) noexcept { unvisited_.store(count); }

  /// Returns a sequence that now belongs to the caller, or null if none is left.
  Task* claim_next() noexcept {
    for (std::size_t left = unvisited_.load(); left > 0;) {
      if (!unvisited_.compare_exchange_weak(left, left - 1)) continue;
      if (Task* task = items_[--left].exchange(nullptr)) return task;
    }
    return nullptr;
  }

  /// Claims one particular sequence for the loop. False if another thread has it.
  bool claim(std::size_t item) noexcept { return items_[item].exchange(nullptr) != nullptr; }

  /// Counts messages from their sending until their receiver begins to claim, or they are lost.
  std::int32_t unread_messages() const noexcept { return unread_messages_.load(); }
  void note_sent(std::int32_t count = 1) noexcept { unread_messages_ += count; }
  void note_read(std::int32_t count = 1) noexcept { unread_messages_ -= count; }

 private:
  std::vector<std::atomic<Task*>> items_;  ///< Null once claimed.
  std::atomic<std::size_t> unvisited_ = 0;
  std::atomic<std::int32_t> unread_messages_ = 0;
  std::shared_ptr<Inbox> reply_to_;
};

/// Does a task of any kind on this thread, and sends the reply that belongs to its kind.
inline void run_and_reply(Task& task, Inbox& inbox, Executor& executor) noexcept {
  run_task(task, executor);
  const bool drew = task.kind == TaskKind::draw || task.kind == TaskKind::score;
  inbox.send(drew ? Reply(Tokens{&task}) : Reply(Ready{&task}));
}

}  // namespace tombola::actors
