#pragma once

// Makes a row's descriptor from its slot. One thread calls each of these.

#include "kernels/cuda/fast/plan.hpp"
#include "kernels/cuda/slots/pages.hpp"
#include "kernels/cuda/slots/step.hpp"

namespace tombola::kernels::cuda {

/// Fills in what the draw takes from the sequence.
TOMBOLA_SHARED void set_sequence_input(const SlotState& slot, std::int32_t size, bool proposal,
                                       std::uint32_t attempt, DrawInput& input) {
  const SlotRules& rules = slot.rules;
  input.program = rules.program;
  input.random =
      RandomBits::make(rules.seed, size - rules.prompt_size, rules.sample, proposal, attempt);
  input.steering = slot.steering;
}

/// They come first in the slot's words, and so lie in one page.
TOMBOLA_SHARED const Token* named_tokens_of(const DeviceState& state, std::int32_t slot) {
  if (state.slots[slot].rules.named_tokens.count == 0) return nullptr;
  return reinterpret_cast<const Token*>(&SlotWords(state, slot)[0]);
}

TOMBOLA_SHARED RowSource unedited_source(const DeviceState& state, const RowArrays& arrays) {
  return {arrays.logits,         arrays.mask,       {},          {},
          state.vocabulary_size, arrays.mask_words, arrays.dtype};
}

/// `overlay` has the position's own edits, and is null if it has none.
TOMBOLA_SHARED RowSource edited_source(const DeviceState& state, std::int32_t slot,
                                       const Cursor& cursor, const Overlay* overlay,
                                       const RowArrays& arrays) {
  const SlotRules& rules = state.slots[slot].rules;
  RowSource source = unedited_source(state, arrays);
  source.rule = cursor.forced >= 0 ? EditRule::forcing() : rules.rule;
  if (cursor.forced >= 0) source.mask = nullptr;
  const bool holds = rules.has_held_tokens && cursor.size < rules.hold_until;
  if (overlay == nullptr && !holds && !rules.has_fixed_edits && !rules.counts) return source;
  EditSlot& edits = source.slot;
  edits.marked = overlay != nullptr ? overlay->marked : state.slot_overlay(slot).marked;
  edits.table = state.table(slot);
  if (overlay != nullptr && (rules.plans() || cursor.forced >= 0)) edits.planned = overlay->planned;
  if (overlay != nullptr && rules.counts) edits.count_changes = overlay->count_changes;
  edits.kept_marks = holds ? ~0U : ~std::uint32_t{Edit::held_back};
  edits.bias_is_late = rules.bias_is_late;
  return source;
}

/// Completes a descriptor that has its input.
TOMBOLA_SHARED_COLD void describe(const DeviceState& state, const RowSource& source,
                                  RowDescriptor& descriptor) {
  plan_opening(source, state.summaries == nullptr, descriptor);
  descriptor.report.draws = true;
}

/// Makes one of `SlotState::next`. A plan asks only whether an array is there, so any address
/// stands in for those that `bind_entry` will give.
TOMBOLA_SHARED void describe_next(const DeviceState& state, std::int32_t slot, int variant,
                                  RowDescriptor& descriptor) {
  const SlotState& sequence = state.slots[slot];
  descriptor = {};
  descriptor.report.refusal = sequence.array_status();
  if (descriptor.report.refusal != EntryStatus::ok) return;
  set_sequence_input(sequence, sequence.cursor.size, false, 0, descriptor.input);
  Outputs& outputs = descriptor.input.outputs;
  outputs.named_tokens = named_tokens_of(state, slot);
  outputs.named_count = sequence.rules.named_tokens.count;
  if ((variant & SlotState::summarised) != 0) outputs.mask = state.stepped;
  RowArrays arrays;
  if ((variant & SlotState::masked) != 0) arrays.mask = state.masks;
  const Overlay overlay = state.slot_overlay(slot);
  const Overlay* const own = *overlay.in_use != 0 ? &overlay : nullptr;
  describe(state, edited_source(state, slot, sequence.cursor, own, arrays), descriptor);
  const SlotRules& rules = sequence.rules;
  descriptor.report.is_path_free = !rules.counts && !rules.plans() && rules.end_marker.count == 0 &&
                                   sequence.cursor.size >= rules.hold_until &&
                                   !rules.program.has_steering() &&
                                   rules.program.xtc_probability == 0;
}

}  // namespace tombola::kernels::cuda
