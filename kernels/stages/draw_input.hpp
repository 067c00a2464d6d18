#pragma once

#include "kernels/stages/philox.hpp"
#include "kernels/stages/program.hpp"
#include "tombola/event.hpp"

namespace tombola::kernels {

enum class Task : std::uint8_t {
  draw,
  verify,  ///< Draw, and say whether `DrawInput::token`, a draft, stands.
  score,   ///< Only report the raw logprobs of `DrawInput::token`.
};

/// All that a draw depends on, besides the logits, the mask and the edits.
struct DrawInput {
  Program program;
  RandomBits random;
  Steering steering;
  Task task = Task::draw;
  Token token = 0;
  /// Both hold a float for each token, in the memory of the logits.
  const float* draft_probabilities = nullptr;  ///< If set, verification is by rejection.
  float* probabilities = nullptr;              ///< If set, receives the final distribution.

  /// No state to update, nothing to report, and no rejection sampling.
  TOMBOLA_SHARED bool wants_token_only() const {
    return task != Task::score && !program.has_steering() && program.top_logprobs < 0 &&
           probabilities == nullptr && draft_probabilities == nullptr;
  }
};

/// Whether XTC acts on this draw, by its coin.
TOMBOLA_SHARED bool xtc_applies(const Program& program, std::uint64_t coin) {
  return unit_interval(coin) < program.xtc_probability;
}

struct DrawResult {
  Code code = Code::ok;
  bool accepted = false;  ///< `token` is the draft, and the row after this one counts.
  std::int16_t top_count = 0;
  Token token = 0;
  Steering steering;  ///< For the next draw, once `token` is committed.
  float logprob = 0;
  std::int32_t rank = 0;
};

}  // namespace tombola::kernels
