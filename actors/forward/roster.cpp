#include "actors/forward/roster.hpp"

#include "kernels/sequence/admission.hpp"

namespace tombola::actors {

void Roster::add(std::span<const SequenceId> ids, const Member& pattern, bool beams) {
  const auto cohort = waiting_.insert(
      waiting_.end(), {.beams = beams, .shares_prompt = !beams && pattern.length > 1});
  try {
    cohort->members.reserve(ids.size());
    for (const SequenceId id : ids) {
      Member& member = members_.emplace(id, pattern).first->second;
      member.id = member.cache = id;
      member.cohort = cohort;
      cohort->members.push_back(&member);
      if (beams && id != ids.front()) drop(member);
    }
  } catch (...) {
    for (const SequenceId id : ids) members_.erase(id);
    waiting_.erase(cohort);
    throw;
  }
}

void Roster::remove(Member& member) {
  if (member.reserved > 0) model_.release(member.cache);
  const auto cohort = member.cohort;
  std::erase(cohort->members, &member);
  if (cohort->running) --running_members_;
  if (cohort->members.empty()) (cohort->running ? running_ : waiting_).erase(cohort);
  const SequenceId id = member.id;
  members_.erase(id);
}

Member* Roster::find(SequenceId id) {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

void Roster::start_next_waiting() {
  running_.splice(running_.end(), waiting_, waiting_.begin());
  running_.back().running = true;
  running_members_ += static_cast<std::int32_t>(running_.back().members.size());
}

Result<bool> Roster::reserve(Member& member, std::int32_t length) {
  if (length <= member.reserved) return true;
  Result<bool> granted = model_.reserve(member.cache, length);
  if (granted.ok() && *granted) member.reserved = length;
  return granted;
}

Status Roster::fork(const Member& from, Member& to) {
  Status status = model_.fork(from.cache, to.cache);
  if (status.ok()) to.fed = to.reserved = from.fed;
  return status;
}

void Roster::drop(Member& beam) {
  if (beam.reserved > 0) {
    model_.release(beam.cache);
    beam.cache = kernels::fresh_ids(1);
  }
  beam.length = beam.fed = beam.reserved = 0;
  beam.prompt.reset();
}

}  // namespace tombola::actors
