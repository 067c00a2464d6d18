#pragma once

#include <optional>

#include "kernels/history/repetition_detector.hpp"
#include "kernels/history/thought.hpp"
#include "protocol/effects.hpp"

namespace tombola::kernels {

/// The thinking budget and loop detection, which meet where a loop ends a thought. The parameters
/// must outlive it.
class Controls {
 public:
  static bool wanted(const Params& params) {
    return follows_thoughts(params) || detects_repetition(params);
  }

  /// Reads the prompt.
  Controls(const Params& params, const Tokens& tokens, WorkMeter& work)
      : loop_ends_thought_(params.repetition_action == RepetitionAction::end_reasoning) {
    if (follows_thoughts(params)) thought_.emplace(params, tokens, work);
    if (detects_repetition(params)) detector_.emplace(params);
  }

  /// Takes in the last of `tokens`, which is output.
  void add(const Tokens& tokens) {
    if (!thought_) return;
    thought_->add(tokens);
    if (guards_thought() && !thought_->is_closing() && detector_->ends_in_copies(tokens.output())) {
      thought_->close(tokens);
    }
  }

  /// Whether the output ends in a loop that should end the sequence.
  bool ends_in_loop(const Tokens& tokens) {
    return detector_ && !guards_thought() && detector_->ends_in_copies(tokens.output());
  }

  /// `tokens` have been rolled back.
  void truncate(const Tokens& tokens) {
    if (thought_) thought_->truncate(tokens.size());
    if (detector_) detector_->truncate(tokens.output_size());
  }

  std::optional<Token> forced_token(const Tokens& tokens) const {
    return thought_ ? thought_->forced_token(tokens) : std::nullopt;
  }

  const Thought* thought() const { return thought_ ? &*thought_ : nullptr; }

  std::size_t memory_bytes() const {
    return (thought_ ? thought_->memory_bytes() : 0) + (detector_ ? detector_->memory_bytes() : 0);
  }

 private:
  /// Whether a loop would now end a thought, and not the sequence.
  bool guards_thought() const { return loop_ends_thought_ && detector_ && thought_->is_open(); }

  std::optional<Thought> thought_;
  std::optional<RepetitionDetector> detector_;
  bool loop_ends_thought_;
};

}  // namespace tombola::kernels
