#pragma once

// Lists a row's edits, so that the draw reads them in one piece, and not from all over the tables.

#include "kernels/cuda/slots/cta.hpp"
#include "kernels/cuda/slots/state.hpp"

namespace tombola::kernels::cuda {

/// Writes the tokens of one block's edits, if they fit. `count` says how many the list has taken.
TOMBOLA_SHARED void list_block(const DeviceState& state, const std::uint32_t* marked,
                               std::int32_t block, ListedEdit* list, std::int32_t& count) {
  constexpr std::int32_t words = block_size / 32;
  const std::int32_t end = smaller((block + 1) * words, state.bitmap_words);
  std::int32_t edits = 0;
  for (std::int32_t word = block * words; word < end; ++word) {
    edits += cta::count_bits(marked[word]);
  }
  if (edits == 0) return;
  const std::int32_t first = cta::fetch_add(count, edits);
  if (first + edits > listed_edits_capacity(state.vocabulary_size)) return;
  std::int32_t rank = 0;
  for (std::int32_t word = block * words; word < end; ++word) {
    for (std::uint32_t bits = marked[word]; bits != 0; bits &= bits - 1, ++rank) {
      const Token token = word * 32 + cta::lowest_bit(bits);
      list[first + rank].token_and_rank = (token << ListedEdit::rank_bits) + rank;
    }
  }
}

/// Fills an overlay's list for the first `descriptors` of the scratch, if their scans need it. They
/// have the same edits. All the threads of a CTA call it after a barrier, and it ends with one.
TOMBOLA_SHARED void list_edits(const DeviceState& state, std::int32_t overlay,
                               std::int32_t descriptors, Scratch& scratch) {
  const ScanDescriptor& scan = scratch.descriptors[0].scan;
  if (!scan.corrects_edits) return;
  ListedEdit* const list = state.edit_list(overlay);
  if (cta::leads()) scratch.answer = 0;
  cta::barrier();
  cta::for_each(0, block_count(state.vocabulary_size), [&](std::int32_t block) {
    list_block(state, scan.row.slot.marked, block, list, scratch.answer);
  });
  cta::barrier();
  const std::int32_t count = scratch.answer;
  if (count <= listed_edits_capacity(state.vocabulary_size)) {
    cta::for_each_loaded(
        0, count, [&](std::int32_t i) { return scan.row.slot.at(list[i].token()); },
        [&](std::int32_t i, const Edit& edit) { list[i].edit = edit; });
    cta::for_each(0, descriptors, [&](std::int32_t i) {
      scratch.descriptors[i].scan.listed_edits = list;
      scratch.descriptors[i].scan.listed_count = count;
    });
  }
  cta::barrier();
}

}  // namespace tombola::kernels::cuda
