#pragma once

// Rows whose logits are in the host's memory. `scalar` picks the plain twins of the vector kernels.

#include <span>

#include "kernels/sequence/row.hpp"

namespace tombola::kernels {

/// Draws the row on this thread: each draft token in turn, until one is rejected or stops the
/// sequence. The sequence is live.
void draw_on_cpu(SequenceRow& row, bool scalar);

/// Writes the row's edits and masks into its logits. The sequence is planned.
void edit_on_cpu(SequenceRow& row, bool scalar);

/// Rows of logits that belong to no sequence, and the token to score in each.
struct ScoreInput {
  Logits logits;
  std::span<const Token> tokens;
  std::int32_t top = 0;
  std::int32_t vocabulary_size = 0;
};

Event score_on_cpu(const ScoreInput& input, std::size_t row, bool scalar);

}  // namespace tombola::kernels
