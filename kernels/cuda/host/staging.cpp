#include "kernels/cuda/host/staging.hpp"

#include <algorithm>

#include "protocol/array_step_checks.hpp"

namespace tombola::kernels::cuda {
namespace {

template <class T>
const T* copied(std::span<const T> items, BumpAllocator& allocator) {
  T* const copy = allocator.take<T>(items.size());
  if (copy != nullptr) std::ranges::copy(items, copy);
  return copy;
}

/// Says which entry each row belongs to.
void group_drafts(std::span<const DeviceRow> given, ListedRow* rows) {
  for (std::size_t first = 0, end = 0; first < given.size(); first = end) {
    for (end = first + 1; end < given.size() && given[end].chained;) ++end;
    for (std::size_t i = first; i < end; ++i) {
      RowReport& report = rows[i].report;
      report.tokens = given[first].tokens_out;
      report.position = static_cast<std::int32_t>(i);
      report.node = static_cast<std::int16_t>(i - first);
      report.width = static_cast<std::int16_t>(end - first);
    }
  }
}

}  // namespace

StagedUpdates stage(const SlotUpdates& updates, BumpAllocator& allocator) {
  return {copied(updates.clears(), allocator), copied(updates.changes(), allocator),
          copied(updates.words(), allocator)};
}

ArrayStep stage(ArrayStep step, BumpAllocator& allocator) {
  const auto entries = static_cast<std::size_t>(step.size);
  const auto copy = [&](Integers& array, std::size_t count) {
    if (array.data == nullptr || array.memory == Memory::device) return;
    const auto* const bytes = static_cast<const std::byte*>(array.data);
    array.data = copied(std::span(bytes, count * size_in_bytes(array.type)), allocator);
  };
  for (Integers* array : {&step.slots, &step.skip, &step.index}) copy(*array, entries);
  for (Integers* array : {&step.drafts, &step.parents}) copy(*array, entries * step.draft_width);
  return step;
}

void StagedStep::stage(const DeviceStep& step, const DeviceState& state, BumpAllocator& allocator) {
  const std::size_t count = step.rows.size();
  mask_words_ = mask_words(state.vocabulary_size);
  event_outputs_.resize(count);
  downloads_.clear();
  for (const DeviceSpan& span : step.downloads) {
    auto* const copy = allocator.take<std::byte>(span.bytes);
    downloads_.emplace_back(copy, copy != nullptr ? span.bytes : 0);
  }
  auto* const rows = allocator.take<ListedRow>(count);
  auto* const drafts = allocator.take<Token>(count);
  auto* const results = allocator.take<DrawResult>(count);
  listed_ = {rows, drafts, static_cast<std::int32_t>(count), step.edit_in_place};

  for (std::size_t i = 0; i < count; ++i) {
    const DeviceRow& row = step.rows[i];
    const Outputs& outputs = event_outputs_[i] = row.input.outputs;
    const bool copies_mask = row.mask != nullptr && step.mask_memory == Memory::host;
    auto* const mask = allocator.take<std::uint32_t>(copies_mask ? state.bitmap_words : 0);
    auto* const top = allocator.take<TokenLogprob>(
        std::clamp(row.input.program.top_logprobs, 0, limits::max_top_logprobs));
    auto* const event_mask =
        allocator.take<std::int32_t>(outputs.event_mask != nullptr ? mask_words_ : 0);
    const Token* const named_tokens =
        copied(std::span(outputs.named_tokens, outputs.named_count), allocator);
    auto* const named_logprobs = allocator.take<float>(outputs.named_count);
    if (rows == nullptr) continue;

    drafts[i] = row.input.token;
    results[i] = {.code = Code::internal_error};
    ListedRow& staged =
        rows[i] = {.input = row.input,
                   .arrays = {row.logits, reinterpret_cast<const std::uint32_t*>(row.mask),
                              static_cast<std::int32_t>(mask_words_), step.dtype},
                   .report = {.result = results + i, .top = top},
                   .slot = row.slot,
                   .attempt = row.attempt,
                   .has_whole_input = row.has_whole_input,
                   .proposal = row.proposal,
                   .commits = row.commits};
    if (copies_mask) {
      std::memcpy(mask, row.mask, mask_words_ * sizeof(std::uint32_t));
      staged.staged_mask = mask;
      staged.arrays.mask = state.masks + state.bitmap_at(static_cast<std::int32_t>(i));
    }
    if (outputs.event_mask != nullptr) staged.input.outputs.event_mask = event_mask;
    staged.input.outputs.named_tokens = named_tokens;
    staged.input.outputs.named_logprobs = named_logprobs;
  }
  if (rows != nullptr) group_drafts(step.rows, rows);
}

const DrawResult& StagedStep::result(std::int32_t row) const {
  const Outputs& staged = listed_.rows[row].input.outputs;
  const Outputs& own = event_outputs_[row];
  if (own.event_mask != nullptr) std::copy_n(staged.event_mask, mask_words_, own.event_mask);
  std::copy_n(staged.named_logprobs, own.named_count, own.named_logprobs);
  return *listed_.rows[row].report.result;
}

}  // namespace tombola::kernels::cuda
