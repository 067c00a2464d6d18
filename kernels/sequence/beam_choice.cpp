#include "kernels/sequence/beam_choice.hpp"

#include "kernels/sequence/beam_scores.hpp"
#include "protocol/failure.hpp"

namespace tombola::kernels {
namespace {

class Choice {
 public:
  Choice(BeamSearch& search, std::span<SequenceRow* const> beams)
      : search_(search), beams_(beams), width_(beams.size()) {}

  Status make() {
    std::vector<std::vector<TokenLogprob>> candidates(width_);
    Sequence* leader = nullptr;  // Any live beam: they share their settings, seed and length.
    for (std::size_t beam = 0; beam < width_; ++beam) {
      std::vector<Event>& events = beams_[beam]->events;
      if (search_.live(beam)) {
        Event& drawn = events.front();
        // A beam with no token left is merely a dead end.
        if (!drawn.status.ok() && drawn.status.code != Code::no_candidate) return drawn.status;
        leader = &sequence(beam);
        if (drawn.logprobs) {
          candidates[beam] =
              candidate_scores(*std::move(drawn.logprobs), leader->params(), leader->history());
        }
      }
      events.clear();
      events.emplace_back();
    }
    if (leader == nullptr) return status_of_draw(Code::no_candidate);
    if (leader->params().max_tokens == 0) return finish({{.finish = Finish::length}});
    const auto probe = [&](std::size_t beam, Token token) {
      return History(sequence(beam).history()).append(token);
    };
    const auto moves = search_.advance({candidates, probe, leader->history().stop_tokens(),
                                        leader->draw_input(false, 0).random.draw});
    if (search_.over()) return finish(search_.take_hypotheses());
    follow(moves);
    return {};
  }

 private:
  Sequence& sequence(std::size_t beam) { return beams_[beam]->sequence; }
  Event& event(std::size_t beam) { return beams_[beam]->events.front(); }

  void follow(std::span<const std::optional<BeamSearch::Move>> moves) {
    for (std::size_t beam = 0; beam < width_; ++beam) {
      if (!moves[beam] || moves[beam]->parent == beam) continue;
      const SequenceRow& parent = *beams_[moves[beam]->parent];
      sequence(beam) = parent.sequence.fork(parent.sequence.sample());
      event(beam).parent = parent.input.row.sequence;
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

  Status finish(std::vector<Hypothesis> hypotheses) {
    if (hypotheses.empty()) return status_of_draw(Code::no_candidate);
    for (std::size_t beam = 0; beam < width_; ++beam) event(beam).finish = hypotheses[0].finish;
    event(0).hypotheses = std::move(hypotheses);
    return {};
  }

  BeamSearch& search_;
  std::span<SequenceRow* const> beams_;
  std::size_t width_;
};

}  // namespace

void choose_beams(BeamSearch& search, std::span<SequenceRow* const> beams) noexcept {
  const Status status = guarded([&] { return Choice(search, beams).make(); });
  if (status.ok()) return;
  for (SequenceRow* beam : beams) refuse_beam(*beam, status);
}

void refuse_beam(SequenceRow& beam, const Status& status) noexcept {
  beam.events.clear();
  refuse_row(beam, copy_of(status));
}

}  // namespace tombola::kernels
