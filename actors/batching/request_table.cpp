#include "actors/batching/request_table.hpp"

#include "kernels/sequence/admission.hpp"

namespace tombola::actors {

void RequestTable::add(std::vector<Slot*> slots, const ModelProgress& start) {
  const bool beams = slots.front()->beams != nullptr;
  SequenceGroup& group = waiting_.emplace_back(SequenceGroup{
      .members = std::move(slots), .beams = beams, .shares_prompt = !beams && start.length > 1});
  group.place = std::prev(waiting_.end());
  for (Slot* slot : group.members) {
    slot->model = start;
    slot->model.group = &group;
    slot->model.cache = slot->id;
    if (beams && slot != group.members.front()) drop(*slot);
  }
}

void RequestTable::remove(Slot& slot) noexcept {
  if (slot.model.reserved > 0) model_.release(slot.model.cache);
  SequenceGroup& group = *slot.model.group;
  slot.model = {};
  std::erase(group.members, &slot);
  if (group.running) --running_sequences_;
  if (!group.members.empty()) return;
  if (!group.running && group.place == waiting_.begin()) forget_overtaking();
  (group.running ? running_ : waiting_).erase(group.place);
}

void RequestTable::start(SequenceGroup& group, std::size_t count) {
  const bool overtakes = group.place != waiting_.begin();
  if (count == group.members.size()) {
    running_.splice(running_.end(), waiting_, group.place);
  } else {
    const auto rest = group.members.begin() + static_cast<std::ptrdiff_t>(count);
    running_.push_back(
        {.members = {group.members.begin(), rest}, .shares_prompt = group.shares_prompt});
    group.members.erase(group.members.begin(), rest);
  }
  if (!overtakes) forget_overtaking();
  SequenceGroup& started = running_.back();
  started.place = std::prev(running_.end());
  started.running = true;
  started.overtook = overtakes;
  for (Slot* slot : started.members) slot->model.group = &started;
  running_sequences_ += static_cast<std::int32_t>(count);
}

/// The group that was overtaken has started or is gone, so the next one waits for all that run.
void RequestTable::forget_overtaking() noexcept {
  for (SequenceGroup& group : running_) group.overtook = false;
}

Result<bool> RequestTable::reserve(Slot& slot, std::int32_t length) {
  if (length <= slot.model.reserved) return true;
  Result<bool> granted = model_.reserve(slot.model.cache, length);
  if (granted.ok() && *granted) slot.model.reserved = length;
  return granted;
}

Status RequestTable::fork(const Slot& from, Slot& to) {
  Status status = model_.fork(from.model.cache, to.model.cache);
  if (status.ok()) to.model.fed = to.model.reserved = from.model.fed;
  return status;
}

void RequestTable::drop(Slot& beam) {
  ModelProgress& progress = beam.model;
  if (progress.reserved > 0) {
    model_.release(progress.cache);
    progress.cache = kernels::fresh_ids(1);
  }
  progress.length = progress.fed = progress.reserved = 0;
  progress.prompt.reset();
}

}  // namespace tombola::actors
