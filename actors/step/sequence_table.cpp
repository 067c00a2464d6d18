#include "actors/step/sequence_table.hpp"

#include <cassert>
#include <numeric>
#include <utility>

#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {
namespace {

/// How often a growing sequence is counted again. Each count writes a total that threads share.
constexpr std::int32_t tokens_per_count = 64;

}  // namespace

SequenceTable::SequenceTable(std::int32_t max_sequences)
    : max_sequences_(static_cast<std::size_t>(max_sequences)),
      numbers_(max_sequences_),
      free_(max_sequences_) {
  std::iota(free_.begin(), free_.end(), 0);
  vacated_.reserve(max_sequences_);
  by_id_.reserve(max_sequences_);
}

TOMBOLA_STEP_PATH Slot* SequenceTable::find(SequenceId id) {
  if (last_found_ != nullptr && last_found_->id == id) return last_found_;
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : last_found_ = found->second;
}

Status SequenceTable::reserve(std::int64_t state_bytes, bool has_processor) {
  // A processor that never returns keeps its slot and a thread, and nothing else bounds those.
  if (has_processor && closed_with_processor_ >= most_closed()) {
    return {Code::busy, "processor: too many of closed sequences have yet to return"};
  }
  std::int64_t total = state_bytes_.load();
  do {
    if (Status status = room_for_state(total + state_bytes); !status.ok()) return status;
  } while (!state_bytes_.compare_exchange_weak(total, total + state_bytes));
  return {};
}

std::vector<Slot*> SequenceTable::open(std::span<const SequenceId> ids,
                                       std::int64_t state_bytes_each, bool has_processor) {
  std::list<Slot> added(ids.size());
  std::vector<Slot*> opened;
  opened.reserve(ids.size());
  try {
    for (auto slot = added.begin(); slot != added.end(); ++slot) {
      slot->id = ids[opened.size()];
      slot->open = true;
      slot->has_processor = has_processor;
      slot->place = slot;
      slot->state_bytes = state_bytes_each;
      opened.push_back(&*slot);
      by_id_.emplace(slot->id, &*slot);
    }
  } catch (...) {
    for (const SequenceId id : ids) by_id_.erase(id);
    throw;
  }
  slots_.splice(slots_.end(), added);
  return opened;
}

TOMBOLA_STEP_PATH void SequenceTable::note_tokens(Slot& slot, std::size_t tokens) noexcept {
  slot.uncounted_tokens += static_cast<std::int32_t>(tokens);
  if (slot.uncounted_tokens < tokens_per_count || !slot.sequence.live()) return;
  slot.uncounted_tokens = 0;
  const std::int64_t growth = slot.sequence.state_bytes() - slot.state_bytes;
  slot.state_bytes += growth;
  slot.outgrew_limit = (state_bytes_ += growth) > limits::max_state_bytes && growth > 0;
}

Status SequenceTable::room_to_grow(Slot& slot) const {
  if (!slot.outgrew_limit) return {};
  Status status = room_for_state(state_bytes_.load());
  slot.outgrew_limit = !status.ok();
  return status;
}

void SequenceTable::close(Slot& slot) noexcept {
  by_id_.erase(slot.id);
  last_found_ = nullptr;
  slot.open = false;
  give_up_number(slot);
  release(std::exchange(slot.state_bytes, 0));
  if (slot.has_processor) ++closed_with_processor_;
}

void SequenceTable::erase(Slot& slot) noexcept {
  assert(!slot.open && slot.at_home() && slot.row_state() == RowState::none);
  if (slot.has_processor) --closed_with_processor_;
  slots_.erase(slot.place);
}

void SequenceTable::give_number(Slot& slot) noexcept {
  for (;; free_.pop_back()) {
    assert(!free_.empty());
    Number& number = numbers_[free_.back()];
    number.in_free_list = false;
    if (number.holder != nullptr) continue;
    number.holder = &slot;
    slot.number = free_.back();
    return free_.pop_back();
  }
}

Status SequenceTable::check_free(std::int32_t first, std::size_t count) const {
  for (std::int64_t number = first; number < first + static_cast<std::int64_t>(count); ++number) {
    if (number < 0 || std::cmp_greater_equal(number, max_sequences_)) {
      return invalid("slot: " + std::to_string(number) + " is not among the " +
                     std::to_string(max_sequences_) + " of max_sequences");
    }
    if (placed(static_cast<std::int32_t>(number)) != nullptr) {
      return invalid("slot: " + std::to_string(number) + " holds a sequence that is still open");
    }
  }
  return {};
}

void SequenceTable::place(Slot& slot, std::int32_t number) noexcept {
  give_up_number(slot);
  if (Slot* holder = numbers_[number].holder) give_up_number(*holder);
  numbers_[number].holder = &slot;
  slot.number = number;
  slot.placed = true;
}

Slot* SequenceTable::placed(std::int32_t number) const {
  Slot* const holder = numbers_[number].holder;
  return holder != nullptr && holder->placed ? holder : nullptr;
}

void SequenceTable::forget_vacated() noexcept {
  for (const std::int32_t index : vacated_) {
    numbers_[index].is_vacated = numbers_[index].in_vacated_list = false;
  }
  vacated_.clear();
}

void SequenceTable::give_up_number(Slot& slot) noexcept {
  if (slot.number == Slot::no_number) return;
  Number& number = numbers_[slot.number];
  number.holder = nullptr;
  number.is_vacated = true;
  if (!std::exchange(number.in_free_list, true)) free_.push_back(slot.number);
  if (!std::exchange(number.in_vacated_list, true)) vacated_.push_back(slot.number);
  slot.number = Slot::no_number;
  slot.device_load = 0;
}

}  // namespace tombola::actors
