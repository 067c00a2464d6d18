#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/history/history.hpp"
#include "kernels/stages/program.hpp"
#include "tombola/event.hpp"

namespace tombola::kernels {

/// The choices of one beam search. It knows scores and tokens, and nothing of sequences.
class BeamSearch {
 public:
  /// How a beam goes on. A beam that has any child is the parent of itself.
  struct Move {
    std::size_t parent = 0;
    Token token = 0;
  };

  /// What appending the token to the beam would give.
  using Probe = std::function<History::Appended(std::size_t beam, Token token)>;

  /// The program that lists a beam's candidates, as processed logprobs.
  static Program program_for(const Params& params, const Vocabulary& vocabulary);

  /// At first only beam 0 is live.
  explicit BeamSearch(const Params& params);

  bool live(std::size_t beam) const { return beams_[beam].has_value(); }
  bool over() const { return over_; }

  /// Takes the best tokens of each live beam. Returns a move for each beam that is now live.
  std::vector<std::optional<Move>> advance(std::span<const std::vector<TokenLogprob>> candidates,
                                           const Probe& probe);

  /// The best `n`, best first.
  std::vector<Hypothesis> take_hypotheses();

 private:
  struct Child {
    std::size_t parent = 0;
    Hypothesis path;
  };

  std::vector<Child> choose(std::span<const std::vector<TokenLogprob>> candidates,
                            const Probe& probe);
  void keep(Hypothesis hypothesis);

  std::size_t wanted_;
  double length_penalty_;
  bool early_stopping_;
  std::vector<std::optional<Hypothesis>> beams_;
  std::vector<Hypothesis> hypotheses_;
  bool over_ = false;
};

}  // namespace tombola::kernels
