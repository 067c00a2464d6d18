#include "actors/sequence/beam_choice.hpp"

#include "actors/failure.hpp"

namespace tombola::actors {
namespace {

class Choice {
 public:
  explicit Choice(Parcel& first)
      : first_(first), search_(*first.search), width_(first.siblings.size() + 1) {}

  Status make() {
    std::vector<std::vector<TokenLogprob>> candidates(width_);
    for (std::size_t beam = 0; beam < width_; ++beam) {
      std::vector<Event>& events = beam_of(first_, beam).events;
      if (search_.live(beam)) {
        Event& drawn = events.front();
        // A beam with no token left is merely a dead end.
        if (!drawn.status.ok() && drawn.status.code != Code::no_candidate) return drawn.status;
        if (drawn.logprobs) candidates[beam] = std::move(drawn.logprobs->top);
      }
      events.clear();
      events.emplace_back();
    }
    const auto moves = search_.advance(candidates, [&](std::size_t beam, Token token) {
      return kernels::History(sequence(beam).history()).append(token);
    });
    if (search_.over()) return finish();
    follow(moves);
    return {};
  }

 private:
  Sequence& sequence(std::size_t beam) { return beam_of(first_, beam).sequence; }
  Event& event(std::size_t beam) { return beam_of(first_, beam).events.front(); }

  void follow(std::span<const std::optional<BeamSearch::Move>> moves) {
    for (std::size_t beam = 0; beam < width_; ++beam) {
      if (!moves[beam] || moves[beam]->parent == beam) continue;
      const Parcel& parent = beam_of(first_, moves[beam]->parent);
      sequence(beam) = parent.sequence.fork(parent.sequence.sample());
      event(beam).parent = parent.order.row.sequence;
    }
    for (std::size_t beam = 0; beam < width_; ++beam) {
      if (moves[beam]) {
        sequence(beam).commit(moves[beam]->token, event(beam));
        event(beam).text.clear();  // The beam may yet lose; a hypothesis brings its own text.
      } else {
        sequence(beam) = {};
        event(beam).dropped = true;
      }
    }
  }

  Status finish() {
    std::vector<Hypothesis> hypotheses = search_.take_hypotheses();
    if (hypotheses.empty()) return status_of_draw(Code::no_candidate);
    for (std::size_t beam = 0; beam < width_; ++beam) event(beam).finish = hypotheses[0].finish;
    event(0).hypotheses = std::move(hypotheses);
    return {};
  }

  Parcel& first_;
  BeamSearch& search_;
  std::size_t width_;
};

}  // namespace

void choose_beams(Parcel& first) noexcept {
  const Status status = guarded([&] { return Choice(first).make(); });
  if (status.ok()) return;
  for (std::size_t beam = 0; beam <= first.siblings.size(); ++beam) {
    refuse_beam(beam_of(first, beam), status);
  }
}

void refuse_beam(Parcel& beam, const Status& status) noexcept {
  beam.events.clear();
  refuse_row(beam, copy_of(status));
}

}  // namespace tombola::actors
