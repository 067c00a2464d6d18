#pragma once

#include <memory>
#include <span>
#include <vector>

#include "actors/executor.hpp"
#include "actors/sequence/parcel.hpp"

namespace tombola::actors {

/// Draws the parcel's row on this thread: each draft token in turn, until one is rejected or stops
/// the sequence. The sequence is live.
void draw_on_cpu(Parcel& parcel, bool scalar);

/// Writes the edits and masks of the parcel's row into its logits. The sequence is planned.
void edit_on_cpu(Parcel& parcel, bool scalar);

/// What scoring `token` takes, on any back end.
kernels::DrawInput score_input(std::int32_t vocabulary_size, Token token, std::int32_t top);
Event score_event(const kernels::DrawResult& result, const TokenLogprob* top);

struct ScoreOrder {
  Logits logits;
  std::span<const Token> tokens;
  std::int32_t top = 0;
  std::int32_t vocabulary_size = 0;
};

/// Fills in an event for each token, with the samplers' help if the work pays for it.
void score_on_cpu(Executor& executor, const ScoreOrder& order, std::span<Event> events);

}  // namespace tombola::actors
