#include "actors/sequence/parcel.hpp"

#include <array>

#include "actors/costs.hpp"
#include "actors/sequence/cpu_rows.hpp"
#include "actors/stopwatch.hpp"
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

[[gnu::noinline]] void admit(Parcel& parcel) noexcept {
  kernels::Sequence& first = parcel.sequence;
  const std::unique_ptr<Parcel::Admittance> order = std::move(parcel.admittance);
  or_fail(first, [&] {
    first =
        kernels::Sequence(order->lexicon, std::move(order->request), order->seed, order->progress);
  });
  std::int32_t sample = first.sample();
  for (const std::unique_ptr<Parcel>& sibling : parcel.siblings) {
    or_fail(sibling->sequence, [&] {
      if (!first.failure().ok()) throw Failure(first.failure());
      sibling->sequence = first.fork(++sample);
    });
  }
}

[[gnu::noinline]] void dispose(Parcel& parcel) noexcept {
  parcel.sequence = {};
  parcel.admittance.reset();
}

TOMBOLA_STEP_PATH [[gnu::flatten]] void plan(kernels::Sequence& sequence) noexcept {
  or_fail(sequence, [&] { sequence.plan(); });
}

TOMBOLA_STEP_PATH void plan_if_trivial(kernels::Sequence& sequence) noexcept {
  if (sequence.constraint() == nullptr && sequence.plan_cost_ns() <= costs::trivial_plan_ns) {
    plan(sequence);
  }
}

TOMBOLA_STEP_PATH void draw(Parcel& parcel, bool scalar, Tracer& tracer) noexcept {
  kernels::Sequence& sequence = parcel.sequence;
  if (!sequence.planned()) {
    const Span span(tracer, {"late plan", "slot", parcel.slot});
    plan(sequence);
    parcel.times.planned_ns = now_ns();
  }
  if (!sequence.live()) {
    parcel.events.push_back(sequence.refusal());
    return;
  }
  Status status = guarded([&] {
    draw_on_cpu(parcel, scalar);
    return Status{};
  });
  if (!status.ok()) return fail_row(parcel, std::move(status));
  plan_if_trivial(sequence);
}

Parcel& beam_of(Parcel& first, std::size_t beam) {
  return beam == 0 ? first : *first.siblings[beam - 1];
}

/// A row that has its event already was drawn on a device.
[[gnu::noinline]] void step_beams(Parcel& first, bool scalar, Tracer& tracer) noexcept {
  const std::size_t width = first.siblings.size() + 1;
  for (std::size_t beam = 0; beam < width; ++beam) {
    Parcel& parcel = beam_of(first, beam);
    if (first.search->live(beam) && parcel.events.empty()) draw(parcel, scalar, tracer);
    if (beam > 0) parcel.times = {};
  }
  choose_beams(*first.search, first.beams);
  if (first.events.front().finish != Finish::none) return;
  for (std::size_t beam = 0; beam < width; ++beam) plan_if_trivial(beam_of(first, beam).sequence);
}

}  // namespace

TOMBOLA_STEP_PATH void run_chore(Parcel& parcel, bool scalar, Tracer& tracer) noexcept {
  static constexpr std::array names = {"none", "admission", "plan", "draw", "disposal"};
  const Span span(tracer, {names[static_cast<std::size_t>(parcel.chore)], "slot", parcel.slot});
  parcel.times.begun_ns = now_ns();
  switch (parcel.chore) {
    case Chore::none: break;
    case Chore::admit: admit(parcel); break;
    case Chore::plan: plan(parcel.sequence); break;
    case Chore::draw: (parcel.search ? step_beams : draw)(parcel, scalar, tracer); break;
    case Chore::dispose: dispose(parcel); break;
  }
  parcel.times.ended_ns = now_ns();
}

}  // namespace tombola::actors
