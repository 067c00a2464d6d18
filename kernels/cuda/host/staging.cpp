#include "kernels/cuda/host/staging.hpp"

#include <algorithm>

#include "kernels/cuda/fast_path_plan.hpp"

namespace tombola::kernels::cuda {

std::size_t DeviceArrays::lay_out(const DeviceOptions& options, std::byte* memory) {
  const auto rows = static_cast<std::size_t>(options.max_rows);
  const auto slots = static_cast<std::size_t>(options.slots);
  const std::int32_t size = options.vocabulary_size;
  const std::size_t summary_bytes = summary_overflow_bytes(size);
  BumpAllocator allocator(memory);
  step_.vocabulary_size = size;
  step_.chain_count = allocator.take<std::int32_t>(1);
  step_.rows = allocator.take<RowDescriptor>(rows);
  step_.summaries = summary_bytes > 0 ? allocator.take<std::byte>(rows * summary_bytes) : nullptr;
  masks_ = allocator.take<std::uint32_t>(rows * mask_words(size));
  slots_.marked = allocator.take<std::uint32_t>(slots * mask_words(size));
  slots_.table = allocator.take<Edit>(slots * size);
  return allocator.bytes();
}

Status DeviceArrays::allocate(const DeviceOptions& options, cudaStream_t stream) {
  const std::size_t bytes = lay_out(options, nullptr);
  if (Status status = status_of(cuda::allocate(memory_, bytes), "allocating device memory");
      !status.ok()) {
    status.message += " (" + std::to_string(bytes >> 20) + " MiB for this max_sequences)";
    return status;
  }
  lay_out(options, memory_.get());
  // A graph that is replayed before any step then finds no rows. Tables count only where marked.
  const auto zeroed = reinterpret_cast<std::byte*>(slots_.table) - memory_.get();
  cudaError_t error = cudaMemsetAsync(memory_.get(), 0, zeroed, stream);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  return status_of(error, "clearing device memory");
}

EditSlot DeviceArrays::slot(std::int32_t index) const {
  if (index == DeviceRow::no_slot) return {};
  return {slots_.marked + static_cast<std::size_t>(index) * mask_words(step_.vocabulary_size),
          slots_.table + std::int64_t{index} * step_.vocabulary_size};
}

std::uint32_t* DeviceArrays::mask(std::int32_t row) const {
  return masks_ + static_cast<std::size_t>(row) * mask_words(step_.vocabulary_size);
}

Status Staging::reserve(const DeviceOptions& options) {
  constexpr std::size_t steady_changes_per_slot = 64;
  constexpr std::int32_t changes_of_one_join = 16384;
  const std::size_t changes = options.slots * steady_changes_per_slot +
                              std::min(options.vocabulary_size, changes_of_one_join);
  tops_.resize(options.max_rows);
outputs_.resize(options.max_rows);
mask_words_ = mask_words(options.vocabulary_size);
  return grow(options.max_rows * (sizeof(StagedRow) + sizeof(DrawResult)) +
              changes * sizeof(EditChange));
}

Status Staging::grow(std::size_t bytes) {
  PinnedMemory buffer;
  Status status = status_of(allocate(buffer, bytes), "allocating pinned memory");
  if (!status.ok()) return status;
  buffers_.push_back(std::move(buffer));
  capacity_ = bytes;
  return {};
}

Status Staging::fill(const DeviceStep& step, const DeviceArrays& arrays) {
  chain_count_ =
      static_cast<std::int32_t>(std::ranges::count(step.rows, false, &DeviceRow::chained));
  if (const std::size_t bytes = lay_out(step, arrays, nullptr); bytes > capacity_) {
    if (Status status = grow(std::max(bytes, 2 * capacity_)); !status.ok()) return status;
  }
  lay_out(step, arrays, buffers_.back().get());
  return {};
}

const DrawResult& Staging::result(std::int32_t row) const {
  const auto& [staged, event_mask, named_logprobs] = outputs_[row];
  if (event_mask != nullptr) std::copy_n(staged->event_mask, mask_words_, event_mask);
  std::copy_n(staged->named_logprobs, staged->named_count, named_logprobs);
  return results_[row];
}

std::size_t Staging::lay_out(const DeviceStep& step, const DeviceArrays& arrays,
                             std::byte* memory) {
  const std::int32_t size = arrays.step().vocabulary_size;
  BumpAllocator allocator(memory);
  rows_ = allocator.take<StagedRow>(step.rows.size());
  results_ = allocator.take<DrawResult>(step.rows.size());
  std::int32_t firsts = 0;
  std::int32_t others = chain_count_;
  std::int32_t previous = 0;
  for (std::size_t i = 0; i < step.rows.size(); ++i) {
    const DeviceRow& row = step.rows[i];
    const bool copy_mask = row.mask != nullptr && step.mask_memory == Memory::host;
    auto* const mask = allocator.take<std::uint32_t>(copy_mask ? mask_words(size) : 0);
    auto* const changes = allocator.take<EditChange>(row.changes.size());
    auto* const top = allocator.take<TokenLogprob>(std::max(row.input.program.top_logprobs, 0));
    const Outputs& outputs = row.input.outputs;
    auto* const event_mask =
        allocator.take<std::int32_t>(outputs.event_mask != nullptr ? mask_words(size) : 0);
    auto* const named_tokens = allocator.take<Token>(outputs.named_count);
    auto* const named_logprobs = allocator.take<float>(outputs.named_count);
    if (memory == nullptr) continue;

    const std::int32_t place = row.chained ? others++ : firsts++;
    if (row.chained) rows_[previous].descriptor.next = place;
    previous = place;
    if (copy_mask) std::memcpy(mask, row.mask, mask_words(size) * sizeof(std::uint32_t));
    std::ranges::copy(row.changes, changes);
    tops_[i] = top;
    results_[i] = {.code = Code::internal_error};
    const bool allows_nothing =
        row.rule.only_allowed && row.slot == DeviceRow::no_slot && row.input.task != Task::score;
    const RowSource source{
        .logits = row.logits,
        .mask = copy_mask ? arrays.mask(place) : reinterpret_cast<const std::uint32_t*>(row.mask),
        .slot = arrays.slot(row.slot),
        .rule = row.rule,
        // A row that allows nothing is not read. Its logits may have been given back already.
        .size = allows_nothing ? 0 : size,
        .dtype = step.dtype};
    rows_[place] = {
        .descriptor = {.input = row.input,
                       .result = results_ + i,
                       .top = top,
                       .token_out = row.token_out,
                       .changes = {changes, static_cast<std::int32_t>(row.changes.size())}},
        .mask = copy_mask ? mask : nullptr,
        .clear_slot = row.clear_slot && row.slot != DeviceRow::no_slot};
    // The device cannot reach the event's buffers, which are not pinned.
    Outputs& staged = rows_[place].descriptor.input.outputs;
    if (outputs.event_mask != nullptr) staged.event_mask = event_mask;
    std::copy_n(outputs.named_tokens, outputs.named_count, named_tokens);
    staged.named_tokens = named_tokens;
    staged.named_logprobs = named_logprobs;
    outputs_[i] = {&staged, outputs.event_mask, outputs.named_logprobs};
    plan_opening(source, arrays.step().summaries == nullptr, rows_[place].descriptor);
  }
  return allocator.bytes();
}

}  // namespace tombola::kernels::cuda
