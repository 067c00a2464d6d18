#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "actors/system/executor.hpp"
#include "kernels/sequence/beam_search.hpp"
#include "kernels/sequence/cpu_row.hpp"

namespace tombola::actors {

enum class TaskKind : std::uint8_t { admit, plan, draw, score, dispose };

/// An accepted request whose prompt has yet to be read.
struct NewRequest {
  std::shared_ptr<const kernels::Lexicon> lexicon;
  Request request;
  std::uint64_t seed = 0;
  kernels::Progress progress;  ///< Empty unless it comes from a snapshot.
  std::shared_ptr<const std::vector<Token>> shared_tokens;  ///< See `Submission::tokens`.
  kernels::PlanOn plan_on = kernels::PlanOn::host;
};

/// Some rows of a call of `score`, which belong to no sequence.
struct ScoreRows {
  const kernels::ScoreInput* input = nullptr;
  std::size_t first = 0;
  std::span<Event> events;  ///< One for each row.
};

/// Readings of the clock, which the loop turns into stats when the task is back. 0 is never.
struct TaskTimes {
  std::int64_t sent_ns = 0;
  std::int64_t begun_ns = 0;
  std::int64_t planned_ns = 0;  ///< If a draw had to make its plan first.
  std::int64_t ended_ns = 0;

  /// The time that the task took, without such a plan.
  std::int64_t own_ns() const { return ended_ns - (planned_ns != 0 ? planned_ns : begun_ns); }
};

/// A sequence as an actor sees it: its state, its row of logits, and what is to be done.
///
/// Whoever has claimed it owns it until the reply. Meanwhile the loop may set `cancelled`, and may
/// write `input` unless the task is a draw.
struct Task : kernels::SequenceRow {
  SequenceId id{};
  TaskKind kind = TaskKind::admit;
  std::atomic<bool> cancelled = false;  ///< Nobody wants the result, so the work may stop.
  TaskTimes times;

  std::unique_ptr<NewRequest> request;  ///< Until it has been admitted.
  /// The request's other samples until they have been admitted, or its other beams.
  std::vector<Task*> siblings;
  kernels::BeamSearch* search = nullptr;  ///< Set for the first beam of a search.
  ScoreRows score;

  /// The siblings that travel with this task: samples share an admission, and beams a draw.
  std::span<Task* const> companions() const {
    const bool together = kind == (search != nullptr ? TaskKind::draw : TaskKind::admit);
    return together ? std::span(siblings) : std::span<Task* const>();
  }
};

/// Does the task on this thread. A failure stays within the task's own sequences.
void run_task(Task& task, Executor& executor) noexcept;

}  // namespace tombola::actors
