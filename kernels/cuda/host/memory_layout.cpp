#include "kernels/cuda/host/memory_layout.hpp"

#include <algorithm>
#include <numeric>

namespace tombola::kernels {
namespace cuda {
namespace {

/// Enough for a history and every list at their limits.
constexpr std::int32_t most_pages_per_slot = 5120;

std::size_t text_bytes(std::span<const std::string> text) {
  return std::transform_reduce(text.begin(), text.end(), std::size_t{0}, std::plus(),
                               [](const std::string& piece) { return piece.size(); });
}

}  // namespace

MemoryLayout::MemoryLayout(const DeviceOptions& options, std::byte* memory) {
  const std::int32_t size = options.vocabulary_size;
  state.vocabulary_size = size;
  state.slot_count = options.slots;
  state.bitmap_words = (size + 127) / 128 * 4;
  // Each slot's last page is partly empty.
  state.page_count =
      static_cast<std::int32_t>((options.max_tokens + page_words - 1) / page_words) + options.slots;
  state.pages_per_slot = std::min(state.page_count, most_pages_per_slot);

  const auto rows = static_cast<std::size_t>(options.max_rows);
  const auto slots = static_cast<std::size_t>(options.slots);
  const auto words = static_cast<std::size_t>(state.bitmap_words);
  const auto pages = static_cast<std::size_t>(state.page_count);
  BumpAllocator allocator(memory);
  state.listed_count = allocator.take<std::int32_t>(1);
  state.armed = allocator.take<std::int32_t>(1);
  state.taken_count = allocator.take<std::int32_t>(1);
  state.taken_pages = allocator.take<std::uint32_t>((pages + 31) / 32);
  state.slots = allocator.take<SlotState>(slots + 1);
  state.rows = allocator.take<RowDescriptor>(rows);
  state.stepped = allocator.take<std::int32_t>(rows);
  state.nodes = allocator.take<DraftNode>(rows);
  state.overlays_in_use = allocator.take<std::int32_t>(slots + rows);
  state.marked = allocator.take<std::uint32_t>((slots + rows) * words);
  state.touched = allocator.take<std::uint32_t>((slots + rows) * words);
  state.planned = allocator.take<std::uint32_t>((slots + rows) * words * 32);
  state.count_changes = allocator.take<std::int8_t>(rows * words * 32);
  state.tables = allocator.take<TableEntry>(slots * words * 32);
  zeroed_bytes = allocator.bytes();

  state.tops = allocator.take<TokenLogprob>(rows * limits::max_top_logprobs);
  state.listed_edits = allocator.take<ListedEdit>((slots + rows) * listed_edits_capacity(size));
  state.masks = allocator.take<std::uint32_t>(rows * words);
  if (size > largest_shared_vocabulary) {
    state.summaries = allocator.take<std::byte>(rows * summary_bytes_bound(size));
  }
  state.page_tables = allocator.take<std::int32_t>((slots + 1) * state.pages_per_slot);
  state.pages = allocator.take<std::uint32_t>(pages * page_words);
  const std::size_t starts = options.text.size() + 1;
  auto* const text = allocator.take<std::uint32_t>(starts + (text_bytes(options.text) + 3) / 4);
  state.text_starts = text;
  if (text != nullptr) state.text = reinterpret_cast<const unsigned char*>(text + starts);
  bytes = allocator.bytes();
}

std::vector<std::byte> packed_text(std::span<const std::string> text) {
  std::vector<std::uint32_t> starts{0};
  for (const std::string& piece : text) {
    starts.push_back(starts.back() + static_cast<std::uint32_t>(piece.size()));
  }
  const auto head = std::as_bytes(std::span(starts));
  std::vector<std::byte> packed(head.begin(), head.end());
  for (const std::string& piece : text) {
    const auto bytes = std::as_bytes(std::span(piece));
    packed.insert(packed.end(), bytes.begin(), bytes.end());
  }
  return packed;
}

}  // namespace cuda

std::int64_t device_bytes(const DeviceOptions& options) {
  return static_cast<std::int64_t>(cuda::MemoryLayout(options, nullptr).bytes);
}

}  // namespace tombola::kernels
