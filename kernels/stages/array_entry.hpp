#pragma once

// Reads and checks one entry of an `ArrayStep`, in the same way on every back end. The step has
// passed `checked`.

#include "kernels/stages/draw_input.hpp"
#include "protocol/mask.hpp"
#include "tombola/array_step.hpp"

namespace tombola::kernels {

TOMBOLA_SHARED std::int64_t item(const Integers& array, std::int64_t index) {
  if (array.type == IntType::i32) return static_cast<const std::int32_t*>(array.data)[index];
  if (array.type == IntType::i64) return static_cast<const std::int64_t*>(array.data)[index];
  return static_cast<const std::uint8_t*>(array.data)[index];
}

TOMBOLA_SHARED void set_token(void* tokens, IntType type, std::int64_t index, Token token) {
  if (type == IntType::i64) {
    static_cast<std::int64_t*>(tokens)[index] = token;
  } else {
    static_cast<Token*>(tokens)[index] = token;
  }
}

/// One entry's draft. Nodes are numbered by their positions, so the history is 0 and the first
/// draft token is 1.
struct DraftTree {
  static constexpr Token padding = -1;

  Integers tokens;
  Integers parents;        ///< Absent for a chain.
  std::int64_t first = 0;  ///< The entry's place in those two arrays.
  std::int32_t nodes = 0;  ///< Its draft tokens and padding.

  /// These two need a node above 0, and mean something once the tree has passed `check`.
  TOMBOLA_SHARED Token token(std::int32_t node) const {
    return static_cast<Token>(item(tokens, first + node - 1));
  }
  TOMBOLA_SHARED std::int32_t parent(std::int32_t node) const {
    if (parents.data == nullptr) return node - 1;
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(item(parents, first + node - 1)) +
                                     1);
  }

  /// The number of draft tokens on the way to the node, or -1 if padding or a bad parent lies on
  /// the way.
  TOMBOLA_SHARED std::int32_t depth(std::int32_t node) const {
    for (std::int32_t count = 0;; ++count) {
      if (node == 0) return count;
      const std::int32_t above = parent(node);
      if (token(node) == padding || above < 0 || above >= node) return -1;
      node = above;
    }
  }

  /// The first node that follows `node` with this token, or 0 if none does.
  TOMBOLA_SHARED std::int32_t child(std::int32_t node, Token wanted) const {
    for (std::int32_t next = node + 1; next <= nodes; ++next) {
      if (token(next) == wanted && parent(next) == node) return next;
    }
    return 0;
  }

  /// `rows` of logits are there for the entry's positions.
  TOMBOLA_SHARED EntryStatus check(std::int32_t vocabulary_size, std::int64_t rows) const {
    for (std::int32_t j = 0; j < nodes; ++j) {
      const std::int64_t drafted = item(tokens, first + j);
      if (drafted == padding) continue;
      if (drafted < 0 || drafted >= vocabulary_size) return EntryStatus::bad_draft;
      const std::int64_t above = parents.data != nullptr ? item(parents, first + j) : j - 1;
      if (above < -1 || above >= j) return EntryStatus::bad_parent;
      if (j + 1 >= rows) return EntryStatus::bad_index;
    }
    return EntryStatus::ok;
  }
};

TOMBOLA_SHARED DraftTree draft_of(const ArrayStep& step, std::int32_t entry) {
  return {step.drafts, step.parents, std::int64_t{entry} * step.draft_width, step.draft_width};
}

/// With rejection sampling, has a position verify the draft token that follows it, if one does. A
/// row of draft logits still needs `weigh_draft`.
TOMBOLA_SHARED void verify_next(const ArrayStep& step, std::int32_t entry, std::int32_t node,
                                DrawInput& input) {
  const bool is_logits = step.draft_logits != nullptr;
  if ((!is_logits && step.draft_probabilities == nullptr) || node == step.draft_width) return;
  const Token token = draft_of(step, entry).token(node + 1);
  if (token == DraftTree::padding) return;
  const DType dtype = is_logits ? step.draft_dtype : DType::f32;
  const void* const rows = is_logits ? step.draft_logits : step.draft_probabilities;
  const std::int64_t offset = (std::int64_t{entry} * step.draft_width + node) * step.draft_stride;
  input.task = Task::verify;
  input.token = token;
  input.draft = {static_cast<const std::byte*>(rows) + offset * size_in_bytes(dtype), dtype,
                 is_logits};
}

/// Where a position's draw writes the outputs that need no copying.
TOMBOLA_SHARED Outputs outputs_of(const ArrayStep& step, std::int64_t position,
                                  std::int32_t vocabulary_size, const Token* named_tokens,
                                  std::int32_t named_count) {
  Outputs outputs;
  if (step.processed_logprob != nullptr) outputs.logprob = step.processed_logprob + position;
  if (step.entropy != nullptr) outputs.entropy = step.entropy + position;
  if (step.sampling_mask != nullptr) {
    outputs.mask = step.sampling_mask + position * mask_words(vocabulary_size);
  }
  if (step.token_logprobs != nullptr) {
    outputs.named_tokens = named_tokens;
    outputs.named_logprobs = step.token_logprobs + position * step.named_width;
    outputs.named_count = smaller(named_count, step.named_width);
  }
  return outputs;
}

/// The entry's first row of the logits, or -1 if there is no such row.
TOMBOLA_SHARED std::int32_t first_row_of(const ArrayStep& step, std::int32_t entry) {
  if (step.index.data == nullptr) return entry * (step.draft_width + 1);
  const std::int64_t row = item(step.index, entry);
  return row >= 0 && row < step.logits.rows ? static_cast<std::int32_t>(row) : -1;
}

TOMBOLA_SHARED const void* logits_row(const ArrayStep& step, std::int64_t row) {
  return static_cast<const std::byte*>(step.logits.data) +
         row * step.logits.row_stride * static_cast<std::int64_t>(size_in_bytes(step.logits.dtype));
}

/// An entry's slot and first row, which count only if its status is `ok`.
struct ArrayEntry {
  EntryStatus status = EntryStatus::ok;
  std::int32_t slot = 0;
  std::int32_t row = 0;
};

/// Checks all but the draft, and the state of the slot.
TOMBOLA_SHARED ArrayEntry read_entry(const ArrayStep& step, std::int32_t entry,
                                     std::int32_t slots) {
  const std::int64_t slot = item(step.slots, entry);
  const bool skips = step.skip.data != nullptr && item(step.skip, entry) != 0;
  const std::int32_t row = first_row_of(step, entry);
  if (skips || slot == -1) return {EntryStatus::skipped};
  if (slot < 0 || slot >= slots) return {EntryStatus::no_sequence};
  if (row < 0) return {EntryStatus::bad_index};
  return {EntryStatus::ok, static_cast<std::int32_t>(slot), row};
}

/// The same, with the draft.
TOMBOLA_SHARED ArrayEntry read_drafted_entry(const ArrayStep& step, std::int32_t entry,
                                             std::int32_t slots, std::int32_t vocabulary_size) {
  ArrayEntry read = read_entry(step, entry, slots);
  if (read.status != EntryStatus::ok) return read;
  read.status = draft_of(step, entry).check(vocabulary_size, step.logits.rows - read.row);
  return read;
}

/// Writes the logprobs of a position. On a GPU, a whole warp calls it.
TOMBOLA_SHARED void write_logprobs(const ArrayStep& step, std::int32_t position, float logprob,
                                   std::int32_t rank, const TokenLogprob* top,
                                   std::int32_t top_count) {
  if (step.logprobs != nullptr) store_once(step.logprobs + position, logprob);
  if (step.ranks != nullptr) store_once(step.ranks + position, rank);
  const std::int64_t first = std::int64_t{position} * step.top_width;
  share_out(step.top_width, [&](std::int32_t i) {
    const TokenLogprob best = i < top_count ? top[i] : TokenLogprob{-1, -infinity};
    if (step.top_tokens != nullptr) step.top_tokens[first + i] = best.token;
    if (step.top_logprobs != nullptr) step.top_logprobs[first + i] = best.logprob;
  });
}

/// For the code of a draw, or of a placed sequence's failure.
TOMBOLA_SHARED_COLD EntryStatus entry_status_of(Code code) {
  switch (code) {
    case Code::invalid_argument: return EntryStatus::repeated;
    case Code::ok: return EntryStatus::ok;
    case Code::bad_logits: return EntryStatus::bad_logits;
    case Code::no_candidate: return EntryStatus::no_candidate;
    case Code::busy: return EntryStatus::no_room;
    default: return EntryStatus::failed;
  }
}

}  // namespace tombola::kernels
