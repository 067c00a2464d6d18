#pragma once

// The sampling rules of docs/parameters.md, done the obvious way: in double precision, with sorts
// and the system's exp and log. It shares no code with kernels/.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tombola/params.hpp"

namespace tombola::reference {

struct State {
  double mirostat_mu = 0;
  double adaptive_mean = 0;
};

/// Breakers count only if they are given as ids.
struct Step {
  std::span<const float> logits;
  const Params& params;
  std::span<const Token> prompt;
  std::span<const Token> output;
  std::span<const std::int32_t> mask;  ///< Empty allows every token.
  std::span<const Token> end_tokens;
  std::optional<State> state;  ///< Otherwise, that of a new sequence.
  double xtc_coin = 0;         ///< In [0, 1).
};

struct Candidate {
  Token token = 0;
  double logit = 0;
  double logprob = 0;
  double unweighted_logprob = 0;  ///< Before adaptive-p.
};

struct Outcome {
  Code code = Code::ok;
  std::vector<Candidate> survivors;  ///< By rank.
  /// A token lies so near a stage's threshold that single precision may decide it the other way.
  bool on_boundary = false;
};

/// The row after the edits, which are defined in single precision. It holds no NaN.
std::vector<float> edited_logits(const Step& step);

Outcome final_distribution(const Step& step);

/// The softmax of the unedited row.
Outcome raw_distribution(std::span<const float> logits);

struct RaceOutcome {
  Token winner = 0;
  bool is_close = false;  ///< Single precision may decide it the other way.
};

/// The token that `"draw": "gumbel"` takes, given a position's 64 random bits.
RaceOutcome gumbel_draw(const Outcome& outcome, std::uint64_t bits);

State state_after(const Step& step, const Candidate& drawn);

}  // namespace tombola::reference
