#pragma once

// Moves a cursor past a token: stops, thoughts, loops and DRY's breakers. It follows
// `History::append` and `Controls`. All the threads of a CTA call it, and get the same cursor.

#include "kernels/cuda/slots/history.hpp"

namespace tombola::kernels::cuda {

/// Whether the output ends in enough copies of one pattern.
TOMBOLA_SHARED bool ends_in_copies(const SlotHistory& history, std::int32_t size) {
  const SlotRules& rules = history.rules;
  if (rules.most_pattern < rules.least_pattern) return false;
  const std::int32_t longest =
      smaller(rules.most_pattern, (size - rules.prompt_size) / rules.loop_copies);
  return cta::any_of(rules.least_pattern, longest + 1, [&](std::int32_t pattern) {
    const std::int32_t second_copy = size - pattern * (rules.loop_copies - 1);
    std::int32_t at = size - 1;
    while (at >= second_copy && history[at] == history[at - pattern]) --at;
    return at < second_copy;
  });
}

TOMBOLA_SHARED_COLD Cursor follow_thought(const SlotHistory& history, Cursor cursor) {
  using Phase = Cursor::Phase;
  const SlotRules& rules = history.rules;
  const std::int32_t size = cursor.size;
  if (cursor.phase != Phase::outside &&
      history.ends_in(cursor.thought_start, size, rules.end_marker)) {
    cursor.phase = Phase::outside;
  } else if (cursor.phase != Phase::closing && history.ends_in(0, size, rules.start_marker)) {
    cursor.phase = Phase::thinking;
    cursor.thought_start = size;
  }
  if (cursor.phase == Phase::thinking &&
      ((rules.thinking_budget >= 0 && size - cursor.thought_start >= rules.thinking_budget) ||
       (rules.loop_ends_thought && ends_in_copies(history, size)))) {
    cursor.phase = Phase::closing;
  }
  cursor.forced = -1;
  if (cursor.phase != Phase::closing) return cursor;
  // The model may have begun the marker by itself.
  WordList done{rules.end_marker.first, rules.end_marker.count - 1};
  while (!history.ends_in(cursor.thought_start, size, done)) --done.count;
  cursor.forced = history.words.integer(done.first + done.count);
  return cursor;
}

TOMBOLA_SHARED bool ends_sequence(const SlotHistory& history, const Cursor& cursor) {
  const SlotRules& rules = history.rules;
  const std::int32_t size = cursor.size;
  if (size >= rules.max_size || history.lists(rules.stop_tokens, history[size - 1])) return true;
  if (size > rules.strings_from && rules.stop_strings.first >= 0 &&
      history.ends_string(rules.stop_strings, rules.prompt_size, size - 1)) {
    return true;
  }
  if (cta::any_of(0, rules.stop_sequences.count, [&](std::int32_t i) {
        return history.ends_in(rules.prompt_size, size, history.phrase(rules.stop_sequences, i));
      })) {
    return true;
  }
  const bool guards_thought = rules.loop_ends_thought && cursor.phase != Cursor::Phase::outside;
  return rules.loop_ends_sequence && size >= rules.hold_until && !guards_thought &&
         ends_in_copies(history, size);
}

/// Reads on until the cursor has `size` tokens behind it, or the sequence ends.
TOMBOLA_SHARED Cursor advance(const SlotHistory& history, Cursor cursor, std::int32_t size) {
  const SlotRules& rules = history.rules;
  while (cursor.size < size && !cursor.ended) {
    ++cursor.size;
    if (rules.dry_window > 0 && history.breaks_at(cursor.size - 1)) cursor.run_start = cursor.size;
    if (rules.end_marker.count > 0) cursor = follow_thought(history, cursor);
    cursor.ended = ends_sequence(history, cursor);
  }
  return cursor;
}

}  // namespace tombola::kernels::cuda
