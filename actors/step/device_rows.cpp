#include "actors/step/device_rows.hpp"

#include "tombola/limits.hpp"

namespace tombola::actors {
namespace {

/// Calls `visit(pointer, bytes)` for each input of a row that lies on the device.
template <class Visit>
void for_each_device_input(kernels::RowInput& input, std::int32_t vocabulary_size, Visit visit) {
  const auto size = static_cast<std::size_t>(vocabulary_size);
  Row& row = input.row;
  if (row.mask != nullptr && input.mask_memory == Memory::device) {
    visit(row.mask, input.logits.size() * mask_words(vocabulary_size) * sizeof(*row.mask));
  }
  if (row.draft_probabilities != nullptr && !row.draft.empty()) {
    visit(row.draft_probabilities, row.draft.size() * size * sizeof(float));
  }
  for (const void*& logits : input.logits) visit(logits, size * size_in_bytes(input.dtype));
}

}  // namespace

bool needs_host_draw(const Slot& slot) {
  return slot.sequence.program().top_logprobs > limits::max_top_logprobs;
}

void DeviceRows::clear() {
  rows_.clear();
  mask_places_.clear();
  masks_.clear();
  downloads_.clear();
}

void DeviceRows::add(Slot& slot, Token* tokens_out, bool draws) {
  const std::size_t rows_before = rows_.size();
  const std::size_t downloads_before = downloads_.size();
  const bool downloads = draws && needs_host_draw(slot);
  try {
    for (std::size_t position = 0; position < slot.input.logits.size(); ++position) {
      add_position(slot, position, tokens_out, draws && slot.input.commit && !downloads);
    }
    if (!downloads) return;
    for_each_device_input(slot.input, vocabulary_size_, [&](const void* data, std::size_t bytes) {
      downloads_.push_back({data, bytes});
    });
  } catch (...) {
    rows_.resize(rows_before);
    mask_places_.resize(rows_before);
    downloads_.resize(downloads_before);
    throw;
  }
}

void DeviceRows::add_position(Slot& slot, std::size_t position, Token* tokens_out, bool commits) {
  const kernels::RowInput& input = slot.input;
  const std::size_t words = mask_words(vocabulary_size_);
  const std::int32_t* const mask =
      input.row.mask != nullptr ? input.row.mask + position * words : nullptr;
  add_plain({.input = draw_input_at(slot, position),
             .logits = input.logits[position],
             .mask = mask,
             .tokens_out = tokens_out,
             .slot = slot.number,
             .attempt = input.attempt,
             .proposal = input.proposal,
             .commits = commits,
             .chained = position > 0});
  // A processor makes no mask past the end of the sequence.
  const kernels::Constraint* constraint = slot.sequence.constraint();
  if (constraint == nullptr || position >= constraint->mask_count()) return;
  mask_places_.back() = std::ssize(masks_);
  masks_.resize(masks_.size() + words);
  constraint->intersect(position, mask, std::span(masks_).last(words));
}

void DeviceRows::add_plain(const kernels::DeviceRow& row) {
  rows_.push_back(row);
  mask_places_.push_back(no_mask);
}

void DeviceRows::finish(kernels::DeviceStep& step) {
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (mask_places_[i] != no_mask) rows_[i].mask = masks_.data() + mask_places_[i];
  }
  step.rows = rows_;
  step.downloads = downloads_;
}

void DeviceRows::take_downloads(Slot& slot, const kernels::DeviceBackend& backend,
                                kernels::DeviceBackend::Ticket ticket, std::int32_t first) const {
  kernels::RowInput& input = slot.input;
  std::size_t total = 0;
  for_each_device_input(input, vocabulary_size_,
                        [&](const void* /*data*/, std::size_t bytes) { total += bytes; });
  slot.downloaded.resize(total);
  std::byte* copy = slot.downloaded.data();
  for_each_device_input(input, vocabulary_size_, [&]<class T>(const T*& data, std::size_t bytes) {
    std::memcpy(copy, backend.download(ticket, first++).data(), bytes);
    data = reinterpret_cast<const T*>(copy);
    copy += bytes;
  });
  // The device has written the host's arrays already.
  input.row.probabilities = input.row.processed_logprob = input.row.entropy = nullptr;
  input.row.sampling_mask = nullptr;
  input.memory = input.mask_memory = Memory::host;
}

}  // namespace tombola::actors
