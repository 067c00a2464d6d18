#pragma once

// Turns a slot's ready descriptor into that of a position of an array step. The draw kernel does
// this itself, while its first logits are on their way. One thread calls each function.

#include "kernels/cuda/slots/cta.hpp"
#include "kernels/cuda/slots/step.hpp"

namespace tombola::kernels::cuda {

/// Notes that an entry will step the slot, and says whether it is the first to.
TOMBOLA_SHARED bool claim(const DeviceState& state, std::int32_t entry, const ArrayEntry& read) {
  const bool is_first = read.status == EntryStatus::ok &&
                        cta::fetch_add(state.slots[read.slot].pending.claims, 1) == 0;
  state.stepped[entry] = is_first ? read.slot : -1;
  return is_first;
}

TOMBOLA_SHARED const RowDescriptor& ready_descriptor(const DrawLaunch& launch,
                                                     const ArrayEntry& read) {
  const DeviceState& state = launch.state;
  return state.slots[read.status == EntryStatus::ok ? read.slot : state.slot_count]
      .next[launch.variant];
}

/// Says where a position's logits and mask lie.
TOMBOLA_SHARED void bind_row(const RowArrays& arrays, RowSource& row) {
  row.logits = arrays.logits;
  row.dtype = arrays.dtype;
  if (row.mask == nullptr) return;
  row.mask = arrays.mask;
  row.mask_words = arrays.mask_words;
}

TOMBOLA_SHARED_COLD void bind_any_outputs(const DrawLaunch& launch, std::int32_t position,
                                          Outputs& outputs) {
  outputs = outputs_of(launch.arrays, position, launch.state.vocabulary_size, outputs.named_tokens,
                       outputs.named_count);
}

TOMBOLA_SHARED void bind_outputs(const DrawLaunch& launch, std::int32_t position,
                                 Outputs& outputs) {
  if (outputs.mask != nullptr || outputs.named_count != 0)
    bind_any_outputs(launch, position, outputs);
}

/// For an entry without drafts, on a copy of that descriptor: all that `bind_row` leaves, which the
/// scan does not need. It claims the slot.
TOMBOLA_SHARED void bind_entry(const DrawLaunch& launch, std::int32_t entry, const ArrayEntry& read,
                               RowDescriptor& descriptor) {
  RowReport& report = descriptor.report;
  const bool claimed = claim(launch.state, entry, read);
  launch.place(entry, 0, report);
  if (!report.draws) {
    if (read.status != EntryStatus::ok) report.refusal = read.status;
    // A slot that has never been used holds only zeros.
    if (report.refusal == EntryStatus::ok) report.refusal = EntryStatus::no_sequence;
    descriptor.input.program.top_logprobs = -1;
    return;
  }
  report.pending = &launch.state.slots[read.slot].pending;
  bind_outputs(launch, entry, descriptor.input.outputs);
  if (!claimed) report.refusal = EntryStatus::repeated;
}

/// Whether the positions of an entry with drafts are drawn from its ready descriptor.
TOMBOLA_SHARED bool draws_unprepared(const DrawLaunch& launch, const RowDescriptor& ready) {
  const ArrayStep& step = launch.arrays;
  return ready.report.is_path_free && step.draft_probabilities == nullptr &&
         step.draft_logits == nullptr;
}

/// For such a position, on a copy of that descriptor. Its draft has not been checked yet, so the
/// draw may turn out to be in vain; `adopt_prepared` comes before its result is reported.
TOMBOLA_SHARED void bind_unprepared(const DrawLaunch& launch, std::int32_t entry, std::int32_t node,
                                    std::int32_t depth, const ArrayEntry& read,
                                    RowDescriptor& descriptor) {
  launch.place(entry, node, descriptor.report);
  if (depth < 0 || node >= launch.arrays.logits.rows - read.row) return descriptor.draw_nothing();
  const std::int32_t position = descriptor.report.position;
  bind_row(launch.row_arrays(position, logits_row(launch.arrays, read.row + node)),
           descriptor.scan.row);
  bind_outputs(launch, position, descriptor.input.outputs);
}

/// The rest of it, which the scan does not need: the random bits of its draw.
TOMBOLA_SHARED std::uint64_t unprepared_bits(const SlotState& slot, std::int32_t depth) {
  const SlotRules& rules = slot.rules;
  const std::int32_t drawn = slot.cursor.size - rules.prompt_size + depth;
  return RandomBits::make(rules.seed, drawn, rules.sample).draw;
}

TOMBOLA_SHARED void adopt_prepared(const DrawLaunch& launch, RowReport& report) {
  const RowReport& prepared = launch.state.rows[report.position].report;
  // Both are read before either is written, so that the loads overlap.
  const EntryStatus refusal = prepared.refusal;
  report.pending = prepared.pending;
  report.refusal = refusal;
}

}  // namespace tombola::kernels::cuda
