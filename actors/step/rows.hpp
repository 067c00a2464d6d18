#pragma once

#include <span>
#include <utility>
#include <vector>

#include "actors/step/event_buffer.hpp"
#include "actors/step/plans.hpp"
#include "actors/step/sequence_table.hpp"
#include "actors/step/step_entries.hpp"

namespace tombola::actors {

/// Takes each row from its step to its events. Only this class changes a row's state. It is used on
/// the loop's thread, and needs no memory, so a row that has been booked always gets its event.
class Rows {
 public:
  Rows(Dispatcher& dispatcher, SequenceTable& table, Plans& plans, EventBuffer& outbox)
      : dispatcher_(dispatcher), table_(table), plans_(plans), outbox_(outbox) {}

  /// Begins a step: answers the rows that are refused, and parks the others.
  void book(std::span<Entry> entries, StepKind kind) noexcept;

  /// Queues a parked row, unless its sequence is away. Then the reply will.
  void queue_if_ready(Slot& slot) noexcept;

  /// Draws the queued rows here if they are few and light, or else sends them to the samplers.
  void start() noexcept;
  bool has_queued() const { return !queued_.empty() || !queued_for_device_.empty(); }

  /// Device rows that were left out of their step's launch, and whose sequences are now back.
  SlotList& queued_for_device() { return queued_for_device_; }
  void note_launched(Slot& slot) noexcept;

  /// Queues a row that has come back from the device as one in the host's memory.
  void draw_again(Slot& slot) noexcept;

  /// Ends a row whose sequence is at home with the row's events. A beam waits for its group.
  void finish(Slot& slot) noexcept;

  /// Draws a step's only row straight into `events`, which is empty and has room for one. The
  /// sequence is at home and is no beam, and the row has no draft.
  void draw_alone(Slot& slot, std::vector<Event>& events) noexcept;

  /// Handles the replies in the inbox, and says whether there were any.
  bool collect() noexcept;

  /// Draws one row that no sampler has claimed, if there is one.
  bool help() noexcept;

  /// Does the task that the sequence is away for, unless an actor has begun it.
  bool claim(Slot& slot) noexcept;

  /// Does a task here, and goes on as if its reply had come.
  void run_here(Slot& slot, TaskKind kind) noexcept;

  /// Whether any sequence has come back since the last call.
  bool take_arrivals() noexcept { return std::exchange(arrivals_, false); }

  /// Closes a sequence, and stops the work on it that no other sequence needs.
  void close(Slot& slot) noexcept;

 private:
  static void change_state(Slot& slot, RowState state) noexcept;

  void on_ready(Slot& slot) noexcept;
  void on_tokens(Slot& slot) noexcept;
  void on_return(Slot& slot) noexcept;
  void resume(Slot& slot) noexcept;
  void queue(Slot& slot) noexcept;
  void queue_draw(Slot& slot) noexcept;
  void send_heavy_rows() noexcept;
  void gather(Slot& beam) noexcept;
  void deliver_group(Slot& first) noexcept;
  void deliver(Slot& slot) noexcept;
  void after_events(Slot& slot, std::span<const Event> events) noexcept;
  void free_if_closed(Slot& slot) noexcept;

  Dispatcher& dispatcher_;
  SequenceTable& table_;
  Plans& plans_;
  EventBuffer& outbox_;
  SlotList queued_;
  SlotList queued_for_device_;
  bool arrivals_ = false;
};

}  // namespace tombola::actors
