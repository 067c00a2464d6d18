#include "actors/step/beam_group.hpp"

#include <algorithm>

#include "kernels/sequence/beam_choice.hpp"
#include "protocol/failure.hpp"

namespace tombola::actors {

BeamGroup::BeamGroup(const Params& params, std::vector<Slot*> members)
    : search_(std::make_unique<kernels::BeamSearch>(params)), members_(std::move(members)) {}

void BeamGroup::cancel() noexcept {
  if (!ended()) ending_ = status_of(Code::cancelled, "a beam of the group was closed");
}

bool BeamGroup::complete() const {
  return std::ranges::all_of(
      members_, [](const Slot* member) { return member->row_state == RowState::gathered; });
}

Slot& BeamGroup::pack() noexcept {
  Slot& first = *members_.front();
  first.task->search = std::move(search_);
  for (Slot* member : members().subspan(1)) {
    first.task->siblings.push_back(std::move(member->task));  // Reserved at admission.
    member->away_for = TaskKind::draw;
    member->carrier = first.index;
  }
  return first;
}

void BeamGroup::unpack() noexcept {
  Task& first = *members_.front()->task;
  search_ = std::move(first.search);
  for (std::size_t beam = 1; beam < members_.size(); ++beam) {
    members_[beam]->task = std::move(first.siblings[beam - 1]);
    members_[beam]->away_for = TaskKind::none;
  }
  first.siblings.clear();

  if (ended()) {
    for (Slot* member : members_) refuse_beam(*member->task, ending_);
  } else if (const Event& event = first.events.front(); event.finish == Finish::error) {
    ending_ = copy_of(event.status);
  } else if (event.finish != Finish::none) {
    ending_ = status_of(Code::invalid_argument, "sequence: it has ended");
  }
}

}  // namespace tombola::actors
