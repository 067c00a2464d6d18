#include "actors/step/plans.hpp"

#include <algorithm>

#include "actors/step/costs.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {

TOMBOLA_STEP_PATH PlanState Plans::state_of(const Slot& slot) const noexcept {
  if (slot.at_home()) {
    if (slot.sequence.planned()) return PlanState::done;
    return dispatcher_.keeps_apart(slot) ? PlanState::late : PlanState::cheap;
  }
  const bool cheap =
      slot.carrier->dispatch.queue == Queue::plans && slot.plan_ns <= costs::claimable_plan_ns;
  return cheap ? PlanState::cheap : PlanState::late;
}

TOMBOLA_STEP_PATH void Plans::want(Slot& slot) noexcept {
  if (!slot.is_linked() && !slot.sequence.planned()) wanted_.push_back(slot);
}

TOMBOLA_STEP_PATH void Plans::start() noexcept {
  if (wanted_.empty()) return;
  SlotList ours;
  std::int64_t count = 0;
  std::int64_t total_ns = 0;
  while (!wanted_.empty()) {
    Slot& slot = wanted_.front();
    wanted_.pop_front();
    if (slot.sequence.planned()) continue;
    if (dispatcher_.keeps_apart(slot)) {
      dispatcher_.send(slot, TaskKind::plan);
      continue;
    }
    slot.plan_ns = slot.sequence.plan_cost_ns();
    total_ns += slot.plan_ns;
    ++count;
    ours.push_back(slot);
  }
  if (dispatcher_.workers() == 0 || total_ns <= costs::inline_plans_ns) {
    for (Slot& slot : ours) dispatcher_.run_here(slot, TaskKind::plan);
    return;
  }
  const std::int64_t samplers = std::min(
      {1 + total_ns / costs::work_per_sampler_ns, count, std::int64_t{dispatcher_.workers()}});
  dispatcher_.send(ours, TaskKind::plan, Queue::plans, static_cast<std::int32_t>(samplers));
}

bool Plans::seek_masks(Slot& slot) noexcept {
  if (!slot.at_home() || !slot.has_processor) return slot.at_home();
  kernels::Sequence& sequence = slot.sequence;
  if (slot.input.memory == Memory::device && sequence.live()) {
    Status status = attempt([&] { sequence.foresee(slot.input.row.draft); });
    if (!status.ok()) sequence.fail(std::move(status));
  }
  const PlanState state = state_of(slot);
  if (state == PlanState::late) dispatcher_.send(slot, TaskKind::plan);
  if (state == PlanState::cheap) dispatcher_.run_here(slot, TaskKind::plan);
  return state != PlanState::late;
}

}  // namespace tombola::actors
