#pragma once

// The functions that change a slot: the commit after a step, and the host's updates. Each slot has
// a CTA, all of whose threads call them.

#include "kernels/cuda/slots/advance.hpp"
#include "kernels/cuda/slots/describe.hpp"
#include "kernels/cuda/slots/edit_list.hpp"
#include "kernels/cuda/slots/plan.hpp"
#include "kernels/cuda/slots/update.hpp"

namespace tombola::kernels::cuda {

/// Renews `SlotState::next`. It has a barrier before it.
TOMBOLA_SHARED void publish(const DeviceState& state, std::int32_t slot, Scratch& scratch) {
  cta::barrier();
  cta::for_each(0, SlotState::variants, [&](std::int32_t variant) {
    describe_next(state, slot, variant, scratch.descriptors[variant]);
  });
  cta::barrier();
  list_edits(state, slot, SlotState::variants, scratch);
  cta::copy(state.slots[slot].next.data(), scratch.descriptors.data(), SlotState::variants);
}

/// Plans the position after a history whose counts are right and whose overlay is clear.
TOMBOLA_SHARED void plan_next(const SlotHistory& history, std::int32_t slot, const Cursor& cursor,
                              Scratch& scratch) {
  const DeviceState& state = history.state;
  cta::barrier();
  if (!cursor.ended) plan_edits(history, cursor, state.slot_overlay(slot), true);
  if (cta::leads()) {
    state.slots[slot].cursor = cursor;
    state.slots[slot].lacks_room =
        !try_to_grow(state, slot, history.rules.word_of(cursor.size + max_step_tokens));
  }
  publish(state, slot, scratch);
}

/// Empties a slot. `failure` is what it then answers, if not `no_sequence`.
TOMBOLA_SHARED_COLD void wipe(const DeviceState& state, std::int32_t slot, EntryStatus failure) {
  TableEntry* const table = state.table(slot);
  const Overlay overlay = state.slot_overlay(slot);
  clear_overlay(state, overlay, table);
  cta::drain(overlay.marked, state.bitmap_words, [&](Token token) { table[token] = {}; });
  free_pages(state, slot);
  if (cta::leads()) {
    SlotState& emptied = state.slots[slot];
    emptied.loaded = false;
    emptied.failure = failure;
    emptied.pending.claims = emptied.pending.count = 0;
    emptied.pending.failure = EntryStatus::ok;
  }
  cta::barrier();
}

/// Appends the first `count` tokens of `scratch.path`, for which the slot has room.
TOMBOLA_SHARED void append(const DeviceState& state, std::int32_t slot, std::int32_t count,
                           Scratch& scratch) {
  clear_overlay(state, state.slot_overlay(slot), state.table(slot));
  const Cursor before = state.slots[slot].cursor;
  const SlotHistory history(state, slot, before.size, scratch.path.data());
  const SlotRules& rules = history.rules;
  const Cursor cursor = advance(history, before, before.size + count);
  cta::for_each(before.size, cursor.size, [&](std::int32_t position) {
    history.words[rules.word_of(position)] = static_cast<std::uint32_t>(history[position]);
  });
  if (rules.counts) {
    add_counts(history, slot, before.size, cursor.size);
    cta::barrier();
    remove_counts(history, slot, rules.first_counted(before.size),
                  rules.first_counted(cursor.size));
  }
  plan_next(history, slot, cursor, scratch);
}

/// Takes in what the draw has left for a slot.
TOMBOLA_SHARED void commit(const DeviceState& state, std::int32_t slot, Scratch& scratch) {
  SlotState& sequence = state.slots[slot];
  PendingTokens& pending = sequence.pending;
  const EntryStatus status = sequence.status();
  const bool repeated = pending.claims > 1 && sequence.array_status() == EntryStatus::ok;
  const std::int32_t count = repeated ? 0 : pending.count;
  const bool changes =
      sequence.loaded && sequence.failure == EntryStatus::ok && !sequence.cursor.ended;
  cta::for_each(0, count, [&](std::int32_t i) { scratch.path[i] = pending.tokens[i]; });
  cta::barrier();
  if (cta::leads()) {
    if (status == EntryStatus::ok) {
      sequence.failure = repeated ? EntryStatus::repeated : pending.failure;
    }
    if (count > 0) sequence.steering = pending.steering;
    pending.claims = pending.count = 0;
    pending.failure = EntryStatus::ok;
  }
  if (changes) append(state, slot, count, scratch);
}

/// The position after the latest breaker from `first` up to `end`, or 0 if there is none.
TOMBOLA_SHARED std::int32_t after_latest_breaker(const SlotHistory& history, std::int32_t first,
                                                 std::int32_t end, Scratch& scratch) {
  if (cta::leads()) scratch.answer = 0;
  cta::barrier();
  for (bool found = false; end > first && !found; end -= cta::size()) {
    const std::int32_t position = end - 1 - cta::rank();
    const bool breaks = position >= first && history.breaks_at(position);
    if (breaks) cta::raise_to(scratch.answer, position + 1);
    found = cta::any(breaks);
  }
  return scratch.answer;
}

/// Lays what a new sequence's request fixes.
TOMBOLA_SHARED void load_rules(const DeviceState& state, const SlotUpdate& update,
                               const std::uint32_t* words) {
  const SlotWords own(state, update.slot);
  TableEntry* const table = state.table(update.slot);
  std::uint32_t* const marked = state.slot_overlay(update.slot).marked;
  if (cta::leads()) {
    SlotState& sequence = state.slots[update.slot];
    sequence.rules = update.rules;
    sequence.cursor = {};
    sequence.cursor.size = update.rules.first_kept;
    sequence.loaded = true;
  }
  cta::for_each(0, update.lists.count,
                [&](std::int32_t i) { own[i] = words[update.lists.first + i]; });
  cta::for_each(0, update.fixed_edits.count / 3, [&](std::int32_t i) {
    const std::uint32_t* const edit = words + update.fixed_edits.first + std::int64_t{3} * i;
    table[edit[0]] = {same_bits<float>(edit[1]), edit[2]};
    set_bit(marked, static_cast<Token>(edit[0]));
  });
  cta::barrier();
}

/// Puts the update's tokens after those that are kept. A new sequence's may begin with a prompt
/// that is only marked, and not stored.
TOMBOLA_SHARED void replace_tokens(const DeviceState& state, const SlotUpdate& update,
                                   const std::uint32_t* words, Scratch& scratch) {
  const std::int32_t slot = update.slot;
  TableEntry* const table = state.table(slot);
  const Overlay overlay = state.slot_overlay(slot);
  clear_overlay(state, overlay, table);
  const Cursor before = state.slots[slot].cursor;
  Cursor cursor = update.cursor;
  const SlotHistory history(state, slot, larger(before.size, cursor.size), nullptr);
  const SlotRules& rules = history.rules;
  const std::int32_t kept = larger(update.kept, rules.first_kept);
  const std::int32_t old_first = rules.first_counted(before.size);
  if (rules.counts) remove_counts(history, slot, larger(old_first, kept), before.size);

  const auto word_of = [&](const SlotUpdate::Words& list) {
    return [from = words + list.first](std::int32_t i) { return from[i]; };
  };
  cta::for_each_loaded(
      0, update.tokens.count, word_of(update.tokens), [&](std::int32_t i, std::uint32_t token) {
        const std::int32_t position = update.kept + i;
        if (position >= rules.first_kept) history.words[rules.word_of(position)] = token;
        if (!rules.marks_prompt || position >= rules.prompt_size || static_cast<Token>(token) < 0) {
          return;
        }
        cta::fetch_or(table[token].marks, Edit::seen);
        set_bit(overlay.marked, static_cast<Token>(token));
      });
  cta::for_each_loaded(0, update.matches.count, word_of(update.matches),
                       [&](std::int32_t distance, std::uint32_t length) {
                         history.stored_match(distance) = length;
                       });
  cta::barrier();

  if (rules.counts) {
    // What is counted now is the kept tokens from `counted` on.
    const std::int32_t counted = smaller(old_first, kept);
    const std::int32_t first = rules.first_counted(cursor.size);
    remove_counts(history, slot, counted, smaller(first, kept));
    add_counts(history, slot, first, counted);
    add_counts(history, slot, larger(first, kept), cursor.size);
  }
  if (rules.dry_window > 0) {
    // A breaker before the prompt's window would limit no match.
    const bool stands = before.run_start <= kept;
    const std::int32_t first = larger(rules.prompt_size - rules.dry_window, stands ? kept : 0);
    cursor.run_start = larger(after_latest_breaker(history, first, cursor.size, scratch),
                              stands ? before.run_start : 0);
  }
  plan_next(SlotHistory(state, slot, cursor.size, nullptr), slot, cursor, scratch);
}

/// `update` is a copy that the whole CTA can read.
TOMBOLA_SHARED void apply_update(const DeviceState& state, const SlotUpdate& update,
                                 const std::uint32_t* words, Scratch& scratch) {
  using Kind = SlotUpdate::Kind;
  const std::int32_t slot = update.slot;
  SlotState& sequence = state.slots[slot];
  if (update.kind <= Kind::load) {
    if (cta::leads()) sequence.rules.is_placed = update.rules.is_placed;
    wipe(state, slot, update.failure);
  }
  if (update.kind == Kind::clear) return publish(state, slot, scratch);
  if (update.kind != Kind::load && !sequence.loaded) return;

  const SlotRules& rules = update.kind == Kind::load ? update.rules : sequence.rules;
  if (!grow(state, slot, rules.word_of(update.kept + update.tokens.count))) {
    wipe(state, slot, EntryStatus::no_room);
    return publish(state, slot, scratch);
  }
  if (cta::leads()) {
    sequence.steering = update.steering;
    sequence.failure = EntryStatus::ok;
  }
  if (update.kind == Kind::load) load_rules(state, update, words);
  if (update.kind != Kind::append) return replace_tokens(state, update, words, scratch);
  cta::for_each(0, update.tokens.count, [&](std::int32_t i) {
    scratch.path[i] = static_cast<Token>(words[update.tokens.first + i]);
  });
  append(state, slot, update.tokens.count, scratch);
}

/// Writes out the tokens from position `first` on.
TOMBOLA_SHARED void export_slot(const DeviceState& state, std::int32_t slot, std::int32_t first,
                                SlotExport& out) {
  const SlotState& sequence = state.slots[slot];
  const std::int32_t count =
      sequence.loaded ? clamped(sequence.cursor.size - first, 0, int{SlotExport::capacity}) : 0;
  const SlotHistory history(state, slot, sequence.cursor.size, nullptr);
  cta::for_each(0, count, [&](std::int32_t i) { out.tokens[i] = history[first + i]; });
  if (!cta::leads()) return;
  out.failure = sequence.failure;
  out.steering = sequence.steering;
  out.count = count;
}

}  // namespace tombola::kernels::cuda
