#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/step/event_buffer.hpp"
#include "actors/step/task.hpp"

namespace tombola::actors {

class BeamGroup;

/// Where on the board a task is left, which says who takes it.
enum class Queue : std::uint8_t { preparations, plans, rows, processors };

enum class RowState : std::uint8_t {
  none,
  parked,     ///< Posted, and waiting for its sequence to come back.
  queued,     ///< About to be drawn here, offered to the samplers, or launched.
  drawing,    ///< Its sequence is away with it.
  on_device,  ///< Its sequence stays at home.
  gathered,   ///< A beam's, waiting for the rest of its group, or away with it.
};

/// What the loop knows of a sequence, wherever that is.
struct Slot {
  static constexpr std::int32_t none = -1;

  std::int32_t index = 0;
  SequenceId id{};
  bool open = false;  ///< A closed slot is kept until its task is back and its row is over.
  std::int64_t state_bytes = 0;  ///< As reckoned when it opened.

  std::unique_ptr<Task> task;  ///< Null while it is away.
  TaskKind away_for = TaskKind::none;
  Queue queue = Queue::preparations;
  std::int64_t sent_ns = 0;
  std::int32_t carrier = none;  ///< The slot with whose task it travels: mostly its own.
  bool has_processor = false;
  bool plan_wanted = false;
  std::int64_t plan_ns = 0;  ///< Of the plan that it is away for.
  std::int64_t draw_ns = 0;  ///< Expected of one row of logits; 0 until there is a guess.

  RowState row_state = RowState::none;
  kernels::RowInput order;  ///< Until the task is at hand to take it.
  Receipt receipt;
  std::uint64_t last_step = 0;  ///< The last step that listed it.

  std::shared_ptr<BeamGroup> group;
  std::int32_t device_slot = none;
};

/// Slots and ids. There are over twice as many slots as open sequences, so that closing a sequence
/// that is away makes room at once.
class SequenceTable {
 public:
  explicit SequenceTable(std::int32_t max_sequences);

  std::span<Slot> slots() { return slots_; }
  Slot& operator[](std::int32_t index) { return slots_[index]; }

  /// Null for an id that is unknown or closed.
  Slot* find(SequenceId id);

  std::size_t max_sequences() const { return max_sequences_; }
  std::size_t open_count() const { return by_id_.size(); }
  std::int64_t state_bytes() const { return state_bytes_; }  ///< Of the open slots.
  std::size_t free_slots() const { return free_.size(); }

  /// Gives each id a slot with an empty task, or throws and gives none. There must be room.
  std::vector<Slot*> open(std::span<const SequenceId> ids, std::int64_t state_bytes_each);

  /// Makes the id stale.
  void close(Slot& slot) noexcept;

  /// Frees a closed slot and all that it holds.
  void recycle(Slot& slot) noexcept;

  /// Gives the slot a table on the device, unless all of those are taken.
  bool take_device_slot(Slot& slot) noexcept;
  void release_device_slot(Slot& slot) noexcept;

 private:
  std::size_t max_sequences_;
  std::int64_t state_bytes_ = 0;
  std::vector<Slot> slots_;
  std::vector<std::int32_t> free_;
  std::vector<std::int32_t> free_on_device_;
  std::unordered_map<SequenceId, Slot*> by_id_;
};

}  // namespace tombola::actors
