#include "actors/step/task.hpp"

#include <array>

#include "actors/step/costs.hpp"
#include "actors/system/stopwatch.hpp"
#include "kernels/sequence/beam_choice.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {
namespace {

using kernels::Sequence;

SpanLabel label_of(const char* name, const Task& task) {
  return {name, "sequence", static_cast<std::int32_t>(task.id)};
}

template <class Function>
void or_fail(Sequence& sequence, Function function) noexcept {
  if (Status status = attempt(function); !status.ok()) sequence.fail(std::move(status));
}

/// Reads the prompt into the first sample, and forks it for each other sample that is still open.
[[gnu::noinline]] void admit(Task& task) noexcept {
  Sequence& first = task.sequence;
  const std::unique_ptr<NewRequest> accepted = std::move(task.request);
  or_fail(first, [&] {
    first = Sequence(accepted->lexicon, std::move(accepted->request), accepted->seed,
                     accepted->progress, &task.cancelled, std::move(accepted->shared_tokens),
                     accepted->plan_on);
  });
  std::int32_t sample = first.sample();
  for (Task* sibling : task.companions()) {
    ++sample;
    if (sibling->cancelled) continue;
    or_fail(sibling->sequence, [&] {
      if (!first.failure().ok()) throw Failure(first.failure());
      sibling->sequence = first.fork(sample);
    });
  }
}

TOMBOLA_STEP_PATH [[gnu::flatten]] void plan(Sequence& sequence) noexcept {
  or_fail(sequence, [&] { sequence.plan(); });
}

TOMBOLA_STEP_PATH void plan_if_trivial(Sequence& sequence) noexcept {
  if (sequence.constraint() == nullptr && sequence.plan_cost_ns() <= costs::trivial_plan_ns) {
    plan(sequence);
  }
}

/// Draws the row's token, commits it and makes its event. A plan that is missing is made first.
TOMBOLA_STEP_PATH void draw(Task& task, Executor& executor) noexcept {
  Sequence& sequence = task.sequence;
  if (!sequence.planned()) {
    const Span span(executor.tracer(), label_of("late plan", task));
    plan(sequence);
    task.times.planned_ns = now_ns();
  }
  if (!sequence.live()) {
    // An array step reads its status off the sequence, and leaves no trace on it, as on a device.
    return task.events.push_back(task.input.arrays != nullptr ? Event{} : sequence.refusal());
  }
  Status status = attempt([&] { draw_on_cpu(task, executor.scalar()); });
  if (!status.ok()) return fail_row(task, std::move(status));
  plan_if_trivial(sequence);
}

/// Takes a whole search through a step: draws each live beam, chooses, forks and commits.
[[gnu::noinline]] void draw_beams(Task& first, Executor& executor) noexcept {
  std::array<kernels::SequenceRow*, limits::max_beam_width> rows{};
  const std::span beams = std::span(rows).first(first.siblings.size() + 1);
  for (std::size_t index = 0; index < beams.size(); ++index) {
    if (first.cancelled) return;
    Task& beam = index == 0 ? first : *first.siblings[index - 1];
    beams[index] = &beam;
    // A beam that has its event already was drawn on a device.
    if (first.search->live(index) && beam.events.empty()) draw(beam, executor);
    if (index > 0) beam.times = {};
  }
  choose_beams(*first.search, beams);
  if (first.events.front().finish != Finish::none) return;
  for (kernels::SequenceRow* beam : beams) plan_if_trivial(beam->sequence);
}

[[gnu::noinline]] void score(const ScoreRows& rows, bool scalar) noexcept {
  std::size_t row = rows.first;
  for (Event& event : rows.events) {
    Status status = attempt([&] { event = score_on_cpu(*rows.input, row, scalar); });
    if (!status.ok()) event = {.finish = Finish::error, .status = std::move(status)};
    ++row;
  }
}

[[gnu::noinline]] void dispose(Task& task) noexcept {
  task.sequence = {};
  task.request.reset();
}

}  // namespace

TOMBOLA_STEP_PATH void run_task(Task& task, Executor& executor) noexcept {
  static constexpr std::array names = {"admission", "plan", "draw", "score", "disposal"};
  const Span span(executor.tracer(), label_of(names[static_cast<std::size_t>(task.kind)], task));
  task.times.begun_ns = now_ns();
  switch (task.kind) {
    case TaskKind::admit: admit(task); break;
    case TaskKind::plan: plan(task.sequence); break;
    case TaskKind::draw: (task.search != nullptr ? draw_beams : draw)(task, executor); break;
    case TaskKind::score: score(task.score, executor.scalar()); break;
    case TaskKind::dispose: dispose(task); break;
  }
  task.times.ended_ns = now_ns();
}

}  // namespace tombola::actors
