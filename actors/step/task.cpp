#include "actors/step/task.hpp"

#include <array>

#include "actors/step/costs.hpp"
#include "actors/step/cpu_rows.hpp"
#include "actors/system/stopwatch.hpp"
#include "kernels/sequence/beam_choice.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {
namespace {

template <class Function>
void or_fail(kernels::Sequence& sequence, Function function) noexcept {
  Status status = guarded([&] {
    function();
    return Status{};
  });
  if (!status.ok()) sequence.fail(std::move(status));
}

[[gnu::noinline]] void admit(Task& task) noexcept {
  kernels::Sequence& first = task.sequence;
  const std::unique_ptr<Task::Admittance> order = std::move(task.admittance);
  or_fail(first, [&] {
    first =
        kernels::Sequence(order->lexicon, std::move(order->request), order->seed, order->progress);
  });
  std::int32_t sample = first.sample();
  for (const std::unique_ptr<Task>& sibling : task.siblings) {
    or_fail(sibling->sequence, [&] {
      if (!first.failure().ok()) throw Failure(first.failure());
      sibling->sequence = first.fork(++sample);
    });
  }
}

[[gnu::noinline]] void dispose(Task& task) noexcept {
  task.sequence = {};
  task.admittance.reset();
}

TOMBOLA_STEP_PATH [[gnu::flatten]] void plan(kernels::Sequence& sequence) noexcept {
  or_fail(sequence, [&] { sequence.plan(); });
}

TOMBOLA_STEP_PATH void plan_if_trivial(kernels::Sequence& sequence) noexcept {
  if (sequence.constraint() == nullptr && sequence.plan_cost_ns() <= costs::trivial_plan_ns) {
    plan(sequence);
  }
}

TOMBOLA_STEP_PATH void draw(Task& task, bool scalar, Tracer& tracer) noexcept {
  kernels::Sequence& sequence = task.sequence;
  if (!sequence.planned()) {
    const Span span(tracer, {"late plan", "slot", task.slot});
    plan(sequence);
    task.times.planned_ns = now_ns();
  }
  if (!sequence.live()) {
    task.events.push_back(sequence.refusal());
    return;
  }
  Status status = guarded([&] {
    draw_on_cpu(task, scalar);
    return Status{};
  });
  if (!status.ok()) return fail_row(task, std::move(status));
  plan_if_trivial(sequence);
}

Task& beam_of(Task& first, std::size_t beam) {
  return beam == 0 ? first : *first.siblings[beam - 1];
}

/// A row that has its event already was drawn on a device.
[[gnu::noinline]] void step_beams(Task& first, bool scalar, Tracer& tracer) noexcept {
  const std::size_t width = first.siblings.size() + 1;
  for (std::size_t beam = 0; beam < width; ++beam) {
    Task& task = beam_of(first, beam);
    if (first.search->live(beam) && task.events.empty()) draw(task, scalar, tracer);
    if (beam > 0) task.times = {};
  }
  choose_beams(*first.search, first.beams);
  if (first.events.front().finish != Finish::none) return;
  for (std::size_t beam = 0; beam < width; ++beam) plan_if_trivial(beam_of(first, beam).sequence);
}

}  // namespace

TOMBOLA_STEP_PATH void run_task(Task& task, bool scalar, Tracer& tracer) noexcept {
  static constexpr std::array names = {"none", "admission", "plan", "draw", "disposal"};
  const Span span(tracer, {names[static_cast<std::size_t>(task.chore)], "slot", task.slot});
  task.times.begun_ns = now_ns();
  switch (task.chore) {
    case TaskKind::none: break;
    case TaskKind::admit: admit(task); break;
    case TaskKind::plan: plan(task.sequence); break;
    case TaskKind::draw: (task.search ? step_beams : draw)(task, scalar, tracer); break;
    case TaskKind::dispose: dispose(task); break;
  }
  task.times.ended_ns = now_ns();
}

}  // namespace tombola::actors
