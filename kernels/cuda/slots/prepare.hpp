#pragma once

// Makes the descriptor of one position of a step. Each has a CTA, and changes nothing in its slot,
// so all the positions of a draft are prepared at once.

#include "kernels/cuda/slots/advance.hpp"
#include "kernels/cuda/slots/bind.hpp"
#include "kernels/cuda/slots/describe.hpp"
#include "kernels/cuda/slots/edit_list.hpp"
#include "kernels/cuda/slots/plan.hpp"

namespace tombola::kernels::cuda {

/// A position, as a listed step and an array step both give it.
struct Position {
  EntryStatus status = EntryStatus::ok;  ///< Of its entry, leaving the sequence aside.
  std::int32_t slot = 0;
  std::int32_t index = 0;
  std::int32_t node = 0;
  DraftTree tree;
  RowArrays arrays;
  bool commits = true;
  bool is_drawn_unprepared = false;  ///< So only its report and its node are needed.
};

/// Reads the draft up to the position. Returns the cursor after it, and says whether that took the
/// row's own overlay.
TOMBOLA_SHARED Cursor follow_draft(const DeviceState& state, const Position& at, std::int32_t depth,
                                   Scratch& scratch, bool& has_overlay) {
  const SlotState& slot = state.slots[at.slot];
  if (cta::leads()) {
    std::int32_t left = depth;
    for (std::int32_t node = at.node; node != 0; node = at.tree.parent(node)) {
      scratch.path[--left] = at.tree.token(node);
    }
  }
  cta::barrier();
  const SlotHistory history(state, at.slot, slot.cursor.size, scratch.path.data());
  const Cursor cursor = advance(history, slot.cursor, slot.cursor.size + depth);
  const SlotRules& rules = slot.rules;
  has_overlay = !cursor.ended && (rules.counts || rules.plans() || cursor.forced >= 0);
  if (!has_overlay) return cursor;

  const Overlay overlay = state.row_overlay(at.index);
  cta::copy(reinterpret_cast<cta::Quad*>(overlay.marked),
            reinterpret_cast<const cta::Quad*>(state.slot_overlay(at.slot).marked),
            state.bitmap_words / 4);
  clear_overlay(state, overlay, nullptr);
  if (rules.counts) plan_count_changes(history, cursor.size, overlay);
  plan_edits(history, cursor, overlay, false);
  cta::barrier();
  has_overlay = *overlay.in_use != 0;
  return cursor;
}

/// The first thread has put the report and the row's own inputs into `scratch.descriptors[0]`. It
/// then calls `complete(size, input)`, if the position is drawn, for the rest of the input.
template <class Complete>
TOMBOLA_SHARED void prepare_position(const DeviceState& state, const Position& at, Scratch& scratch,
                                     const Complete& complete) {
  const SlotState& slot = state.slots[at.slot];
  const EntryStatus status = at.status == EntryStatus::ok ? slot.status() : at.status;
  const std::int32_t depth = status == EntryStatus::ok ? at.tree.depth(at.node) : -1;
  Cursor cursor = slot.cursor;
  const Overlay overlay = depth > 0 ? state.row_overlay(at.index) : state.slot_overlay(at.slot);
  bool has_overlay = depth == 0 && *overlay.in_use != 0;
  if (depth > 0) cursor = follow_draft(state, at, depth, scratch, has_overlay);

  RowDescriptor& descriptor = scratch.descriptors[0];
  if (cta::leads()) {
    RowReport& report = descriptor.report;
    if (status != EntryStatus::ok) report.refusal = status;
    if (status == EntryStatus::ok && at.commits) report.pending = &state.slots[at.slot].pending;
    report.in_order = status == EntryStatus::ok && slot.rules.program.has_steering();
    DraftNode node;
    node.draws = depth >= 0 && !cursor.ended;
    if (node.draws && !at.is_drawn_unprepared) {
      complete(cursor.size, descriptor.input);
      const Overlay* const own = has_overlay ? &overlay : nullptr;
      describe(state, edited_source(state, at.slot, cursor, own, at.arrays), descriptor);
    } else {
      descriptor.draw_nothing();
    }
    if (depth > 0) {
      node.draft = at.tree.token(at.node);
      node.parent = static_cast<std::int16_t>(at.tree.parent(at.node));
    }
    state.nodes[at.index] = node;
  }
  cta::barrier();
  list_edits(state, state.slot_count + at.index, 1, scratch);
  cta::copy(state.rows + at.index, &descriptor);
}

/// `row` is a copy of the step's row that the whole CTA can read.
TOMBOLA_SHARED void prepare_listed(const DeviceState& state, const ListedStep& step,
                                   const ListedRow& row, Scratch& scratch) {
  const std::int32_t index = row.report.position;
  const bool has_slot = row.slot != ListedRow::no_slot;
  RowDescriptor& descriptor = scratch.descriptors[0];
  if (row.staged_mask != nullptr) {
    cta::copy(reinterpret_cast<cta::Quad*>(state.masks + state.bitmap_at(index)),
              reinterpret_cast<const cta::Quad*>(row.staged_mask), state.bitmap_words / 4);
  }
  if (cta::leads()) {
    if (index == 0) *state.listed_count = step.count;
    state.stepped[index] = has_slot && row.commits && row.report.node == 0 ? row.slot : -1;
    descriptor.input = row.input;
    descriptor.report = row.report;
  }
  if (!has_slot && row.has_whole_input) {
    if (cta::leads()) describe(state, unedited_source(state, row.arrays), descriptor);
    cta::barrier();
    return cta::copy(state.rows + index, &descriptor);
  }
  const DraftTree tree{{step.drafts}, {}, index - row.report.node, row.report.width - 1};
  const Position at{has_slot ? EntryStatus::ok : EntryStatus::no_sequence,
                    has_slot ? row.slot : state.slot_count,
                    index,
                    row.report.node,
                    tree,
                    row.arrays,
                    row.commits};
  prepare_position(state, at, scratch, [&](std::int32_t size, DrawInput& input) {
    if (row.has_whole_input) return;
    set_sequence_input(state.slots[at.slot], size, row.proposal, row.attempt, input);
  });
  if (!step.only_edits || descriptor.report.draws) return;
  // The host does not wait to hear that there was no room for the sequence, so every token is
  // banned, and its own sampler fails.
  cta::barrier();
  if (!cta::leads()) return;
  RowSource& source = state.rows[index].scan.row;
  source = unedited_source(state, row.arrays);
  source.rule.only_allowed = true;
}

TOMBOLA_SHARED void prepare_drafted(const DrawLaunch& launch, std::int32_t index,
                                    Scratch& scratch) {
  const DeviceState& state = launch.state;
  const ArrayStep& step = launch.arrays;
  const std::int32_t entry = launch.entry_of(index);
  const std::int32_t node = index - entry * (step.draft_width + 1);
  const ArrayEntry read = read_drafted_entry(step, entry, state.slot_count, state.vocabulary_size);
  if (cta::leads()) {
    RowReport report;
    launch.place(entry, node, report);
    if (node == 0 && !claim(state, entry, read)) report.refusal = EntryStatus::repeated;
    scratch.descriptors[0].report = report;
    scratch.descriptors[0].input = {};
  }
  const bool is_known = read.status != EntryStatus::ok || state.slots[read.slot].rules.is_placed;
  const Position at{is_known ? read.status : EntryStatus::no_sequence,
                    read.slot,
                    index,
                    node,
                    draft_of(step, entry),
                    launch.row_arrays(index, logits_row(step, read.row + node)),
                    true,
                    draws_unprepared(launch, ready_descriptor(launch, read))};
  prepare_position(state, at, scratch, [&](std::int32_t size, DrawInput& input) {
    const SlotState& slot = state.slots[read.slot];
    set_sequence_input(slot, size, false, 0, input);
    input.outputs = outputs_of(step, index, state.vocabulary_size,
                               named_tokens_of(state, read.slot), slot.rules.named_tokens.count);
    verify_next(step, entry, node, input);
  });
}

}  // namespace tombola::kernels::cuda
