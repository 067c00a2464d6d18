#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "actors/system/tracer.hpp"
#include "kernels/sequence/beam_search.hpp"
#include "kernels/sequence/row.hpp"
#include "tombola/step.hpp"

namespace tombola::actors {

/// What a sequence is sent away for.
enum class TaskKind : std::uint8_t { none, admit, plan, draw, dispose };

/// Readings of the clock, which the loop turns into stats when the task is back. 0 is never.
struct TaskTimes {
  std::int64_t offered_ns = 0;
  std::int64_t begun_ns = 0;
  std::int64_t planned_ns = 0;  ///< If a draw had to make its plan first.
  std::int64_t ended_ns = 0;

  /// Without such a plan.
  std::int64_t own_ns() const { return ended_ns - (planned_ns != 0 ? planned_ns : begun_ns); }
};

/// A sequence in the form in which it moves between the loop and the actors. Whoever holds the
/// pointer owns all of it.
struct Task : kernels::SequenceRow {
  struct Admittance {
    std::shared_ptr<const kernels::Lexicon> lexicon;
    Request request;
    std::uint64_t seed = 0;
    kernels::Progress progress;  ///< Empty unless it comes from a snapshot.
  };

  std::int32_t slot = 0;
  TaskKind chore = TaskKind::none;

  std::unique_ptr<Admittance> admittance;
  /// The request's other samples, at admission; or its other beams, with `search`, for a step.
  std::vector<std::unique_ptr<Task>> siblings;
  std::unique_ptr<kernels::BeamSearch> search;

  std::vector<kernels::SequenceRow*> beams;
  bool timed = false;  ///< Whether its time says what the next row will take.
  TaskTimes times;
};

/// Does the task's chore on this thread. A failure stays within the task.
void run_task(Task& task, bool scalar, Tracer& tracer) noexcept;

}  // namespace tombola::actors
