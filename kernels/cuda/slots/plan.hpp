#pragma once

// The edits that follow from a history: the counts of the penalties, DRY, bans and a forced token.
// All the threads of a CTA call these functions.

#include "kernels/cuda/slots/history.hpp"

namespace tombola::kernels::cuda {

TOMBOLA_SHARED void set_bit(std::uint32_t* bitmap, Token token) {
  cta::fetch_or(bitmap[token / 32], 1U << token % 32);
}

/// Lets the draw pass over a token again, if the table has nothing left for it.
TOMBOLA_SHARED void unmark_if_plain(const TableEntry* table, std::uint32_t* marked, Token token) {
  const TableEntry entry = table[token];
  if (entry.marks == 0 && entry.bias == 0) cta::clear_bits(marked[token / 32], 1U << token % 32);
}

TOMBOLA_SHARED void touch(const Overlay& overlay, Token token) {
  set_bit(overlay.touched, token);
  set_bit(overlay.marked, token);
  *overlay.in_use = 1;
}

/// Takes an overlay's edits off again. `table` is its slot's, or null for a row's overlay, whose
/// marks are copied anew each time. It has barriers before and after.
TOMBOLA_SHARED void clear_overlay(const DeviceState& state, const Overlay& overlay,
                                  const TableEntry* table) {
  cta::barrier();
  if (!cta::any(*overlay.in_use != 0)) return;
  cta::drain(overlay.touched, state.bitmap_words, [&](Token token) {
    overlay.planned[token] = 0;
    if (table == nullptr) {
      overlay.count_changes[token] = 0;
    } else {
      unmark_if_plain(table, overlay.marked, token);
    }
  });
  if (cta::leads()) *overlay.in_use = 0;
  cta::barrier();
}

/// Adds the positions from `first` up to `end` to a slot's counts. A barrier must follow.
TOMBOLA_SHARED void add_counts(const SlotHistory& history, std::int32_t slot, std::int32_t first,
                               std::int32_t end) {
  cta::for_each(first, end, [&](std::int32_t position) {
    const Token token = history[position];
    if (token < 0) return;
    cta::fetch_add(history.state.table(slot)[token].marks, 1U);
    set_bit(history.state.slot_overlay(slot).marked, token);
  });
}

/// Takes them out again. The slot's overlay is clear. It ends with a barrier, if it does anything.
TOMBOLA_SHARED void remove_counts(const SlotHistory& history, std::int32_t slot, std::int32_t first,
                                  std::int32_t end) {
  if (first >= end) return;
  TableEntry* const table = history.state.table(slot);
  cta::for_each(first, end, [&](std::int32_t position) {
    const Token token = history[position];
    // Whoever takes the last count off sees to the mark.
    if (token >= 0 && cta::fetch_add(table[token].marks, ~0U) == 1 && table[token].bias == 0) {
      cta::clear_bits(history.state.slot_overlay(slot).marked[token / 32], 1U << token % 32);
    }
  });
  cta::barrier();
}

/// Notes how the history's path changes the counts, for a position that must leave the table alone.
TOMBOLA_SHARED void plan_count_changes(const SlotHistory& history, std::int32_t size,
                                       const Overlay& overlay) {
  const std::int32_t added = size - history.stored;
  const std::int32_t first_left = history.rules.first_counted(history.stored);
  const std::int32_t changes = added + history.rules.first_counted(size) - first_left;
  const auto changed = [&](std::int32_t i) {
    return history[i < added ? history.stored + i : first_left + i - added];
  };
  cta::for_each(0, changes, [&](std::int32_t i) {
    const Token token = changed(i);
    if (token < 0) return;
    int change = 0;
    for (std::int32_t j = 0; j < changes; ++j) {
      if (changed(j) == token) change += j < added ? 1 : -1;
    }
    overlay.count_changes[token] = static_cast<std::int8_t>(change);
    touch(overlay, token);
  });
}

TOMBOLA_SHARED void plan_word(const Overlay& overlay, Token token, std::uint32_t word) {
  cta::raise_to(overlay.planned[token], word);
  touch(overlay, token);
}

/// Lays DRY's penalties and the n-gram bans. With `stores`, it also keeps the matches for the steps
/// to come.
TOMBOLA_SHARED_COLD void plan_matches(const SlotHistory& history, Cursor cursor,
                                      const Overlay& overlay, bool stores) {
  const SlotRules& rules = history.rules;
  const std::int32_t size = cursor.size;
  if (size == 0) return;
  const std::int32_t stem = rules.ngram_size > 0 ? rules.ngram_size - 1 : size + 1;
  const std::int32_t allowed = rules.dry_window > 0 ? rules.dry_allowed_length : size + 1;
  const std::int32_t window_start = larger(size - rules.dry_window, 0);
  const Token last = history[size - 1];
  // In a loop every match has the same continuation, and the nearer ones are the longer.
  Token latest = -1;
  std::uint32_t latest_word = 0;
  const auto may_match = [&](std::int32_t distance) {
    return distance < size && history[size - 1 - distance] == last;
  };
  const auto visit = [&](std::int32_t distance, bool matches) {
    const std::int32_t length = matches ? history.match(size, distance) : 0;
    if (stores && distance < size) history.stored_match(distance) = length;
    const std::int32_t position = size - distance;
    const std::int32_t repeat =
        smaller(smaller(length, size - cursor.run_start), position - window_start);
    if (length < stem && repeat < allowed) return;
    const Token token = history[position];
    const std::uint32_t word = length >= stem
                                   ? planned_ban
                                   : same_bits<std::uint32_t>(dry_penalty(
                                         rules.dry_multiplier, rules.dry_base, repeat - allowed));
    if (token < 0 || (token == latest && word <= latest_word)) return;
    latest = token;
    latest_word = word;
    if (word == planned_ban || !history.is_breaker(position)) plan_word(overlay, token, word);
  };
  cta::for_each_loaded(1, smaller(size + 1, rules.match_reach), may_match, visit);
}

/// Fills an overlay that is clear. A barrier must follow.
TOMBOLA_SHARED void plan_edits(const SlotHistory& history, const Cursor& cursor,
                               const Overlay& overlay, bool stores_matches) {
  const SlotRules& rules = history.rules;
  if (cursor.forced >= 0 && cta::leads()) plan_word(overlay, cursor.forced, planned_force);
  cta::for_each(0, rules.bad_words.count, [&](std::int32_t i) {
    WordList stem = history.phrase(rules.bad_words, i);
    --stem.count;
    if (history.ends_in(rules.bad_words_from, cursor.size, stem)) {
      plan_word(overlay, history.words.integer(stem.first + stem.count), planned_ban);
    }
  });
  if (rules.match_reach > 0) plan_matches(history, cursor, overlay, stores_matches);
}

}  // namespace tombola::kernels::cuda
