#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/history/history.hpp"
#include "protocol/dialect_rules.hpp"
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

  /// What one step of the search is given.
  struct Step {
    std::span<const std::vector<TokenLogprob>> candidates;  ///< The best tokens of each live beam.
    Probe probe;
    std::span<const Token> stop_tokens;  ///< Ascending.
    std::uint64_t random_bits = 0;       ///< For a search that samples.
  };

  /// At first only beam 0 is live.
  explicit BeamSearch(const Params& params);

  bool live(std::size_t beam) const { return beams_[beam].has_value(); }
  bool over() const { return over_; }

  /// Returns a move for each beam that is now live.
  std::vector<std::optional<Move>> advance(const Step& step);

  /// The best `n`, best first.
  std::vector<Hypothesis> take_hypotheses();

 private:
  struct Child {
    std::size_t parent = 0;
    Hypothesis path;
  };

  struct Candidate {
    double logprob = 0;  ///< Of the beam with this token.
    double priority = 0;
    std::size_t beam = 0;
    Token token = 0;
  };

  std::vector<Candidate> ranked(const Step& step) const;
  std::vector<Child> choose(const Step& step);
  double score_of(double logprob, std::size_t length) const;
  bool could_improve(const Hypothesis& best_live) const;
  void keep(Hypothesis hypothesis);

  std::size_t wanted_;
  double length_penalty_;
  bool early_stopping_;
  bool exhaustive_;
  bool samples_;
  BeamRules rules_;
  std::size_t max_length_;
  std::vector<std::optional<Hypothesis>> beams_;
  std::vector<Hypothesis> hypotheses_;
  bool over_ = false;
};

}  // namespace tombola::kernels
