#pragma once

// A sequence's row of a step, from its inputs to its events, on any back end. A row with a draft
// has one position for each draft token, which is verified, and a last one, which is drawn.

#include <cstdint>
#include <vector>

#include "kernels/sequence/sequence.hpp"
#include "tombola/array_step.hpp"
#include "tombola/step.hpp"

namespace tombola::kernels {

/// A host's row, with what it needs from its step, which is gone once `post` returns.
struct RowInput {
  Row row;
  std::vector<const void*> logits;  ///< One for each position.
  void* stream = nullptr;
  DType dtype = DType::f32;
  Memory memory = Memory::host;
  Memory mask_memory = Memory::host;  ///< Of a device row's whole step.
  bool commit = true;
  bool proposal = false;
  std::uint32_t attempt = 0;
  /// Set if the row is an entry of an array step in host memory. That step then has the masks, the
  /// shape of the draft and its distributions.
  const ArrayStep* arrays = nullptr;
  std::int32_t entry = 0;
};

/// A sequence, the row that it is to draw, and the events that come of it.
struct SequenceRow {
  /// Keeps room for one event, so that a failure can be reported without memory.
  SequenceRow() { events.reserve(1); }

  Sequence sequence;
  RowInput input;
  std::vector<Event> events;
  /// Where draws leave the survivors and the named logprobs for their events. A device draws all
  /// the positions of a draft before any event is made, so there each has its own part.
  std::vector<std::int32_t> event_masks;
  std::vector<float> named_logprobs;
};

/// Throws a `Failure` if the row forces a token on a beam.
DrawInput draw_input_at(SequenceRow& row, std::size_t position);

/// The host's own mask for that position, or null. A forced token overrides it.
const std::int32_t* mask_at(const SequenceRow& row, std::size_t position);

/// Turns a position's result into an event, and commits its token if the row says so. Returns
/// whether the next position counts.
bool take_result(SequenceRow& row, const DrawResult& result, const TokenLogprob* top);

/// Ends the row with an error, and leaves the sequence as it is.
void refuse_row(SequenceRow& row, Status status) noexcept;

/// Ends the row and the sequence with an error.
void fail_row(SequenceRow& row, Status status) noexcept;

Status status_of_draw(Code code);

/// What a sequence fails with, after an array step has given it this status.
Status failure_of(EntryStatus status);

/// The input that scores `token` in a row that belongs to no sequence, and the event that results.
DrawInput score_input(std::int32_t vocabulary_size, Token token, std::int32_t top);
Event score_event(const DrawResult& result, const TokenLogprob* top);

}  // namespace tombola::kernels
