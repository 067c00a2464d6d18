#pragma once

// The one record of a sequence.

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "actors/step/event_buffer.hpp"
#include "actors/step/task.hpp"

namespace tombola::actors {

struct SequenceGroup;
struct Slot;

/// Where a sequence's row of the current step is. rows.cpp has the changes that are allowed.
enum class RowState : std::uint8_t {
  none,
  parked,     ///< It is waiting for its sequence, which is away for its admission or its plan.
  queued,     ///< It is about to be drawn here, sent to the samplers, or launched on the device.
  drawing,    ///< Its sequence is away with it.
  on_device,  ///< It has been launched. Its sequence stays with the loop.
  gathered,   ///< It is a beam's, and is waiting for the rest of its group or is away with it.
};

/// Which message carries a task.
enum class Queue : std::uint8_t {
  admissions,
  disposals,
  plans,
  rows,
  heavy_rows,  ///< Rows that would keep a host too long from its other work, were it to help.
  processors,
};

/// A batch in the dispatcher's pool.
struct PooledBatch {
  std::shared_ptr<TaskBatch> batch;
  std::size_t sequences_away = 0;
};

/// How a task was sent, so that it can be taken back.
struct Dispatch {
  Queue queue = Queue::admissions;
  std::list<PooledBatch>::iterator batch;
  std::size_t item = 0;
  std::int64_t sent_ns = 0;
  std::size_t open_sequences = 0;  ///< Among the task's own and its companions.
};

/// The beams of one search. They take each step together, with the first beam's task.
struct BeamGroup {
  kernels::BeamSearch search;
  std::vector<Slot*> members;  ///< Once the search has ended, closed ones may be gone.
  Status ending;               ///< What a row gets once the search is over.

  bool ended() const { return !ending.ok(); }
};

/// How far the model has come with a sequence. Only the forward actor uses it.
struct ModelProgress {
  SequenceGroup* group = nullptr;
  SequenceId cache{};  ///< What the model calls it: its id, until a beam changes its parent.
  std::shared_ptr<const std::vector<Token>> prompt;  ///< With any resumed output. Kept until fed.
  Token last_token = 0;
  /// Where the draw in flight will put the next token, until another draw takes the place.
  const Token* device_token = nullptr;

  std::int32_t length = 0;      ///< Tokens that the host knows. 0 for a beam that is not in use.
  std::int32_t max_length = 0;  ///< The token that reaches it is the last.
  std::int32_t fed = 0;         ///< One more than `length` when running ahead.
  std::int32_t reserved = 0;    ///< Not 0 if the model holds anything for it.
  std::int32_t rows_due = 0;    ///< Rows that the model was asked for and that have no event yet.

  bool awaits_admission = false;   ///< It gets its first row only once its plan is ready.
  std::int64_t last_batch = 0;     ///< The number of the latest pass that it had a row in.
  std::int64_t refused_batch = 0;  ///< That of the latest for which the model had no room.
};

using SlotLink =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// Slots that are waiting for something. A slot is in one list at most, and listing it needs no
/// memory.
using SlotList = boost::intrusive::list<Slot, boost::intrusive::constant_time_size<false>>;

/// A sequence. Its `Task` part is lent to the actors, and the rest never leaves the loop's thread.
struct Slot : Task, SlotLink {
  static constexpr std::int32_t no_number = -1;

  RowState row_state() const { return row_state_; }

  /// Whether the `Task` part is the loop's now, and not in a batch or with an actor.
  bool at_home() const { return carrier == nullptr; }

  bool open = false;  ///< A closed slot is kept until it is at home and its row is over.
  bool has_processor = false;
  std::list<Slot>::iterator place;  ///< In the table.

  std::int64_t state_bytes = 0;       ///< As last counted towards the limit on all state.
  std::int32_t uncounted_tokens = 0;  ///< Gained since then.
  bool outgrew_limit = false;         ///< That count left the total past the limit.

  Slot* carrier = nullptr;  ///< While it is away, the slot whose task it is part of: mostly itself.
  Dispatch dispatch;        ///< Of a carrier.
  std::int64_t task_ns = 0;  ///< What its last task took.
  std::int64_t plan_ns = 0;  ///< Expected of the plan that it is away for.
  std::int64_t draw_ns = 0;  ///< Expected of one row of logits; 0 until there is a guess.

  Receipt receipt;
  std::uint64_t last_step = 0;  ///< The last step that listed it.
  std::shared_ptr<BeamGroup> beams;
  std::int32_t number = no_number;    ///< Its place on the device, and its name in array steps.
  bool placed = false;                ///< The host chose that number.
  std::uint64_t device_load = 0;      ///< `DeviceCopy::load` of what the device has there, or 0.
  std::vector<std::byte> downloaded;  ///< See `needs_host_draw`.
  ModelProgress model;

 private:
  friend class Rows;
  RowState row_state_ = RowState::none;
};

inline Slot& slot_of(Task* task) { return static_cast<Slot&>(*task); }

}  // namespace tombola::actors
