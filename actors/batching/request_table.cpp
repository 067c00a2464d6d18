#include "actors/batching/request_table.hpp"

#include "kernels/sequence/admission.hpp"

namespace tombola::actors {

void RequestTable::add(std::span<const SequenceId> ids, const Member& pattern, bool beams) {
  const auto group = waiting_.insert(
      waiting_.end(), {.beams = beams, .shares_prompt = !beams && pattern.length > 1});
  try {
    group->members.reserve(ids.size());
    for (const SequenceId id : ids) {
      Member& member = members_.emplace(id, pattern).first->second;
      member.id = member.cache = id;
      member.group = group;
      group->members.push_back(&member);
      if (beams && id != ids.front()) drop(member);
    }
  } catch (...) {
    for (const SequenceId id : ids) members_.erase(id);
    waiting_.erase(group);
    throw;
  }
}

void RequestTable::remove(Member& member) {
  if (member.reserved > 0) model_.release(member.cache);
  const auto group = member.group;
  std::erase(group->members, &member);
  if (group->running) --running_members_;
  if (group->members.empty()) (group->running ? running_ : waiting_).erase(group);
  const SequenceId id = member.id;
  members_.erase(id);
}

Member* RequestTable::find(SequenceId id) {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

void RequestTable::start_next_waiting() {
  running_.splice(running_.end(), waiting_, waiting_.begin());
  running_.back().running = true;
  running_members_ += static_cast<std::int32_t>(running_.back().members.size());
}

Result<bool> RequestTable::reserve(Member& member, std::int32_t length) {
  if (length <= member.reserved) return true;
  Result<bool> granted = model_.reserve(member.cache, length);
  if (granted.ok() && *granted) member.reserved = length;
  return granted;
}

Status RequestTable::fork(const Member& from, Member& to) {
  Status status = model_.fork(from.cache, to.cache);
  if (status.ok()) to.fed = to.reserved = from.fed;
  return status;
}

void RequestTable::drop(Member& beam) {
  if (beam.reserved > 0) {
    model_.release(beam.cache);
    beam.cache = kernels::fresh_ids(1);
  }
  beam.length = beam.fed = beam.reserved = 0;
  beam.prompt.reset();
}

}  // namespace tombola::actors
