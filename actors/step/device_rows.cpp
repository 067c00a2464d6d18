#include "actors/step/device_rows.hpp"

#include "protocol/failure.hpp"

namespace tombola::actors {
namespace {

Token* entry(Token* tokens, std::size_t index) {
  return tokens == nullptr ? nullptr : tokens + index;
}

}  // namespace

void DeviceRows::clear() {
  rows_.clear();
  extents_.clear();
  changes_.clear();
  masks_.clear();
}

void DeviceRows::add(Slot& slot, Token* tokens_out) {
  const std::size_t before = rows_.size();
  try {
    add_chain(slot, tokens_out);
  } catch (...) {
    rows_.resize(before);
    extents_.resize(before);
    throw;
  }
}

/// Each position must see the drafts before it, so they are committed, and then taken back.
void DeviceRows::add_chain(Slot& slot, Token* tokens_out) {
  kernels::Sequence& sequence = slot.sequence;
  const kernels::RowInput& input = slot.input;
  add_position(slot, 0, tokens_out);
  if (input.row.draft.empty()) return;

  const std::size_t first_change = changes_.size();
  std::size_t drafted = 0;
  while (drafted < input.row.draft.size()) {
    Event unused;
    sequence.commit(input.row.draft[drafted++], unused);
    if (!sequence.live()) {
      for (std::size_t position = drafted; tokens_out != nullptr && position < input.logits.size();
           ++position) {
        add_failing(input.logits[position], tokens_out + position);
      }
      break;
    }
    add_position(slot, drafted, entry(tokens_out, drafted));
  }
  Status status = sequence.roll_back(static_cast<std::int32_t>(drafted));
  if (!status.ok()) throw Failure(std::move(status));
  // How far the device gets along the chain is not known yet.
  sequence.history().mark_changed(std::span(changes_).subspan(first_change));
}

void DeviceRows::add_position(Slot& slot, std::size_t position, Token* token_out) {
  kernels::History& history = slot.sequence.history();
  history.plan();
  kernels::DeviceRow row{.input = draw_input_at(slot, position),
                         .logits = slot.input.logits[position],
                         .mask = mask_at(slot, position),
                         .token_out = token_out,
                         .rule = history.rule(),
                         .chained = position > 0};
  Extent extent{.first_change = changes_.size()};
  if (!history.edits().empty() || !slot.input.row.draft.empty()) {
    row.slot = slot.device_slot;
    row.clear_slot = history.take_changes(changes_);
    if (row.chained && std::exchange(row.clear_slot, false)) add_lapsed_edits(history);
    extent.change_count = changes_.size() - extent.first_change;
  }
  if (const kernels::Constraint* constraint = slot.sequence.constraint(); constraint != nullptr) {
    extent.mask = std::ssize(masks_);
    masks_.resize(masks_.size() + mask_words(vocabulary_size_));
    constraint->intersect(position, row.mask, std::span(masks_).last(mask_words(vocabulary_size_)));
  }
  rows_.push_back(row);
  extents_.push_back(extent);
}

/// A draft token changed so much that the whole table was listed, but a chained row cannot clear
/// its slot. So the edits that the position before had, and this one has not, are undone one by
/// one.
void DeviceRows::add_lapsed_edits(const kernels::History& history) {
  kernels::History before = history;
  before.roll_back(1);
  before.plan();
  std::vector<kernels::EditChange> earlier;
  before.take_changes(earlier);
  for (const kernels::EditChange& change : earlier) {
    if (history.edits().get(change.token) == kernels::Edit{}) changes_.push_back({change.token});
  }
}

void DeviceRows::add_failing(const void* logits, Token* token_out) {
  add_plain({.input = {.program = kernels::compile_program({.temperature = 0}, vocabulary_size_)},
             .logits = logits,
             .token_out = token_out,
             .rule = {.only_allowed = true}});
}

void DeviceRows::add_plain(const kernels::DeviceRow& row) {
  rows_.push_back(row);
  extents_.emplace_back();
}

std::span<const kernels::DeviceRow> DeviceRows::finish() {
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const Extent& extent = extents_[i];
    rows_[i].changes = std::span(changes_).subspan(extent.first_change, extent.change_count);
    if (extent.mask >= 0) rows_[i].mask = masks_.data() + extent.mask;
  }
  return rows_;
}

}  // namespace tombola::actors
