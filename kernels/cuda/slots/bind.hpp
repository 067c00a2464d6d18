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
  const ArrayStep& step = launch.arrays;
  const bool summarised =
      step.processed_logprob != nullptr || step.entropy != nullptr || step.sampling_mask != nullptr;
  const int variant =
      (step.mask != nullptr ? SlotState::masked : 0) | (summarised ? SlotState::summarised : 0);
  const DeviceState& state = launch.state;
  return state.slots[read.status == EntryStatus::ok ? read.slot : state.slot_count].next[variant];
}

TOMBOLA_SHARED void bind_arrays(const DrawLaunch& launch, std::int32_t position, std::int32_t row,
                                RowDescriptor& descriptor) {
  const RowArrays arrays = launch.row_arrays(position, row);
  ScanDescriptor& scan = descriptor.scan;
  scan.row.logits = scan.plain.logits = arrays.logits;
  scan.row.dtype = scan.plain.dtype = arrays.dtype;
  if (!is_aligned(arrays.logits)) {
    scan.in_vectors = false;
    scan.plain.size = 0;
  }
  if (scan.row.mask != nullptr) {
    scan.row.mask = arrays.mask;
    scan.row.mask_words = arrays.mask_words;
  }
  Outputs& outputs = descriptor.input.outputs;
  if (__builtin_expect(outputs.mask == nullptr && outputs.named_count == 0, 1)) return;
  outputs = outputs_of(launch.arrays, position, launch.state.vocabulary_size, outputs.named_tokens,
                       outputs.named_count);
}

/// For an entry without drafts, on a copy of that descriptor.
TOMBOLA_SHARED void bind_entry(const DrawLaunch& launch, std::int32_t entry, const ArrayEntry& read,
                               bool claimed, RowDescriptor& descriptor) {
  RowReport& report = descriptor.report;
  launch.place(entry, 0, report);
  if (__builtin_expect(!report.draws, 0)) {
    if (read.status != EntryStatus::ok) report.refusal = read.status;
    // A slot that has never been used holds only zeros.
    if (report.refusal == EntryStatus::ok) report.refusal = EntryStatus::no_sequence;
    descriptor.input.program.top_logprobs = -1;
    return;
  }
  if (!claimed) report.refusal = EntryStatus::repeated;
  report.pending = &launch.state.slots[read.slot].pending;
  bind_arrays(launch, entry, read.row, descriptor);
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
                                    const ArrayEntry& read, RowDescriptor& descriptor) {
  const SlotState& slot = launch.state.slots[read.slot];
  const std::int32_t drawn = slot.cursor.size - slot.rules.prompt_size;
  const std::uint64_t seed = slot.rules.seed;
  const std::int32_t sample = slot.rules.sample;
  const std::int32_t depth = draft_of(launch.arrays, entry).depth(node);
  launch.place(entry, node, descriptor.report);
  if (depth < 0 || node >= launch.arrays.logits.rows - read.row) return descriptor.draw_nothing();
  descriptor.input.random.draw = RandomBits::make(seed, drawn + depth, sample).draw;
  bind_arrays(launch, descriptor.report.position, read.row + node, descriptor);
}

TOMBOLA_SHARED void adopt_prepared(const DrawLaunch& launch, RowReport& report) {
  const RowReport& prepared = launch.state.rows[report.position].report;
  report.refusal = prepared.refusal;
  report.pending = prepared.pending;
}

}  // namespace tombola::kernels::cuda
