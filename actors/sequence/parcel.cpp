#include "actors/sequence/parcel.hpp"

#include <array>

#include "actors/costs.hpp"
#include "actors/failure.hpp"
#include "actors/sequence/beam_choice.hpp"
#include "actors/sequence/cpu_rows.hpp"
#include "actors/stopwatch.hpp"
#include "kernels/step_path.hpp"

namespace tombola::actors {
namespace {

template <class Function>
void or_fail(Sequence& sequence, Function function) noexcept {
  Status status = guarded([&] {
    function();
    return Status{};
  });
  if (!status.ok()) sequence.fail(std::move(status));
}

[[gnu::noinline]] void admit(Parcel& parcel) noexcept {
  Sequence& first = parcel.sequence;
  const std::unique_ptr<Parcel::Admittance> order = std::move(parcel.admittance);
  or_fail(first, [&] {
    first = Sequence(order->lexicon, std::move(order->request), order->seed, order->progress);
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

TOMBOLA_STEP_PATH [[gnu::flatten]] void plan(Sequence& sequence) noexcept {
  or_fail(sequence, [&] { sequence.plan(); });
}

TOMBOLA_STEP_PATH void plan_if_trivial(Sequence& sequence) noexcept {
  if (sequence.constraint() == nullptr && sequence.plan_cost_ns() <= costs::trivial_plan_ns) {
    plan(sequence);
  }
}

TOMBOLA_STEP_PATH void draw(Parcel& parcel, bool scalar, Tracer& tracer) noexcept {
  Sequence& sequence = parcel.sequence;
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

/// A row that has its event already was drawn on a device.
[[gnu::noinline]] void step_beams(Parcel& first, bool scalar, Tracer& tracer) noexcept {
  const std::size_t width = first.siblings.size() + 1;
  for (std::size_t beam = 0; beam < width; ++beam) {
    Parcel& parcel = beam_of(first, beam);
    if (first.search->live(beam) && parcel.events.empty()) draw(parcel, scalar, tracer);
    if (beam > 0) parcel.times = {};
  }
  choose_beams(first);
  if (first.events.front().finish != Finish::none) return;
  for (std::size_t beam = 0; beam < width; ++beam) plan_if_trivial(beam_of(first, beam).sequence);
}

void append_event(Parcel& parcel, Event&& event) {
  if (!parcel.events.empty()) parcel.events.back().last = false;
  parcel.events.push_back(std::move(event));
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

TOMBOLA_STEP_PATH kernels::DrawInput link_input(const Parcel& parcel, std::size_t link) {
  const Row& row = parcel.order.row;
  kernels::DrawInput input =
      parcel.sequence.draw_input(parcel.order.proposal, parcel.order.attempt);
  const std::size_t offset = link * static_cast<std::size_t>(input.program.vocabulary_size);
  if (row.probabilities != nullptr) input.probabilities = row.probabilities + offset;
  if (link < row.draft.size()) {
    input.task = kernels::Task::verify;
    input.token = row.draft[link];
    if (row.draft_probabilities != nullptr) {
      input.draft_probabilities = row.draft_probabilities + offset;
    }
  }
  return input;
}

TOMBOLA_STEP_PATH const std::int32_t* link_mask(const Parcel& parcel, std::size_t link) {
  const std::int32_t* mask = parcel.order.row.mask;
  if (mask == nullptr) return nullptr;
  return mask + link * mask_words(parcel.sequence.program().vocabulary_size);
}

TOMBOLA_STEP_PATH bool take_result(Parcel& parcel, const kernels::DrawResult& result,
                                   const TokenLogprob* top) {
  if (result.code != Code::ok) {
    // A draw that commits nothing leaves no trace, so the host may try the row with another mask.
    (parcel.order.commit ? fail_row : refuse_row)(parcel, status_of_draw(result.code));
    return false;
  }
  Sequence& sequence = parcel.sequence;
  Event event{.token = result.token};
  if (sequence.program().top_logprobs >= 0) event.logprobs = logprobs_of(result, top);
  sequence.note_draw(result);
  if (parcel.order.commit) sequence.commit(result.token, event);
  append_event(parcel, std::move(event));
  return result.accepted && sequence.live();
}

[[gnu::cold]] void refuse_row(Parcel& parcel, Status status) noexcept {
  // A row stops at its first error, so it never has more events than the room made for its links.
  append_event(parcel, {.finish = Finish::error, .status = std::move(status)});
}

[[gnu::cold]] void fail_row(Parcel& parcel, Status status) noexcept {
  parcel.sequence.fail(copy_of(status));
  refuse_row(parcel, std::move(status));
}

[[gnu::cold]] Status status_of_draw(Code code) {
  if (code == Code::bad_logits) {
    return {code, "logits: the row holds a NaN, or a draft's probability is not from 0 to 1"};
  }
  if (code == Code::no_candidate) return {code, "logits: every token is banned"};
  return {code, "the draw failed"};
}

Logprobs logprobs_of(const kernels::DrawResult& result, const TokenLogprob* top) {
  return {result.logprob, result.rank, {top, top + result.top_count}};
}

}  // namespace tombola::actors
