#pragma once

#include "kernels/stages/philox.hpp"
#include "kernels/stages/program.hpp"
#include "tombola/event.hpp"

namespace tombola::kernels {

enum class Task : std::uint8_t {
  draw,
  verify,  ///< Draw, and say whether `DrawInput::token`, a draft, stands.
  score,   ///< Only report the raw logprobs of `DrawInput::token`.
  force,   ///< Run the stages and report, as if `DrawInput::token` had been drawn.
};

/// What a draw writes besides its result and its top logprobs. Null asks for nothing.
struct Outputs {
  // The host's arrays, in the memory of the logits.
  float* logprob = nullptr;  ///< The token's, in the final distribution.
  float* entropy = nullptr;
  std::int32_t* mask = nullptr;  ///< A bit for each survivor.

  // For the row's event, in the host's memory.
  std::int32_t* event_mask = nullptr;
  const Token* named_tokens = nullptr;
  float* named_logprobs = nullptr;  ///< Raw or processed, as the program says.
  std::int32_t named_count = 0;
};

/// All that a draw depends on, besides the logits, the mask and the edits.
struct DrawInput {
  Program program;
  RandomBits random;
  Steering steering;
  Task task = Task::draw;
  Token token = 0;
  DraftRow draft;  ///< If given, verification is by rejection.
  /// If set, receives the final distribution: a float for each token, in the memory of the logits.
  float* probabilities = nullptr;
  Outputs outputs;

  TOMBOLA_SHARED bool wants_entropy() const {
    return program.return_entropy || outputs.entropy != nullptr;
  }

  /// A draw by the running sum, with no state to update, nothing to report and no rejection
  /// sampling.
  TOMBOLA_SHARED bool wants_token_only() const {
    return task <= Task::verify && !program.gumbel && !program.has_steering() &&
           program.top_logprobs < 0 && probabilities == nullptr && !draft.given() &&
           !wants_entropy() && outputs.logprob == nullptr && outputs.mask == nullptr &&
           outputs.event_mask == nullptr && outputs.named_count == 0;
  }
};

/// Whether XTC acts on this draw, by its coin.
TOMBOLA_SHARED bool xtc_applies(const Program& program, std::uint64_t coin) {
  return unit_interval(coin) < program.xtc_probability;
}

struct DrawResult {
  Code code = Code::ok;
  bool accepted = false;  ///< `token` is the draft, and the row after this one counts.
  Token token = 0;
  Steering steering;  ///< For the next draw, once `token` is committed.
  float logprob = 0;
  std::int32_t rank = 0;
  std::int32_t top_count = 0;
  float entropy = 0;
};

}  // namespace tombola::kernels
