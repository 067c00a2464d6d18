#include "actors/loop/beam_group.hpp"

#include <algorithm>

#include "actors/failure.hpp"

namespace tombola::actors {

BeamGroup::BeamGroup(const Params& params, std::vector<Slot*> members)
    : search_(params), members_(std::move(members)) {}

void BeamGroup::cancel() noexcept {
  if (!ended()) ending_ = status_of(Code::cancelled, "a beam of the group was closed");
}

bool BeamGroup::complete() const {
  return std::ranges::all_of(
      members_, [](const Slot* member) { return member->row_state == RowState::gathered; });
}

void BeamGroup::advance() noexcept {
  if (!ended()) {
    Status status = guarded([&] { return choose(); });
    if (status.ok()) return;
    ending_ = std::move(status);
  }
  for (Slot* member : members_) {
    member->parcel->events.clear();
    refuse_row(*member->parcel, copy_of(ending_));
  }
}

Status BeamGroup::choose() {
  std::vector<std::vector<TokenLogprob>> candidates(members_.size());
  for (std::size_t beam = 0; beam < members_.size(); ++beam) {
    std::vector<Event>& events = members_[beam]->parcel->events;
    if (live(beam)) {
      Event& drawn = events.front();
      // A beam with no token left is merely a dead end.
      if (!drawn.status.ok() && drawn.status.code != Code::no_candidate) return drawn.status;
      if (drawn.logprobs) candidates[beam] = std::move(drawn.logprobs->top);
    }
    events.clear();
    events.emplace_back();
  }

  const auto sequence = [&](std::size_t beam) -> Sequence& {
    return members_[beam]->parcel->sequence;
  };
  const auto event = [&](std::size_t beam) -> Event& {
    return members_[beam]->parcel->events.front();
  };
  const auto moves = search_.advance(candidates, [&](std::size_t beam, Token token) {
    return kernels::History(sequence(beam).history()).append(token);
  });
  if (search_.over()) {
    finish();
    return {};
  }

  for (std::size_t beam = 0; beam < moves.size(); ++beam) {
    if (!moves[beam] || moves[beam]->parent == beam) continue;
    const Sequence& parent = sequence(moves[beam]->parent);
    sequence(beam) = parent.fork(parent.sample());
    event(beam).parent = members_[moves[beam]->parent]->id;
  }
  for (std::size_t beam = 0; beam < moves.size(); ++beam) {
    if (moves[beam]) {
      sequence(beam).commit(moves[beam]->token, event(beam));
      event(beam).text.clear();  // The beam may yet lose; a hypothesis brings its own text.
    } else {
      sequence(beam) = {};
      event(beam).dropped = true;
    }
  }
  return {};
}

void BeamGroup::finish() {
  std::vector<Hypothesis> hypotheses = search_.take_hypotheses();
  if (hypotheses.empty()) throw Failure(status_of_draw(Code::no_candidate));
  ending_ = invalid("sequence: it has ended");
  for (Slot* member : members_) member->parcel->events.front().finish = hypotheses.front().finish;
  members_.front()->parcel->events.front().hypotheses = std::move(hypotheses);
}

}  // namespace tombola::actors
