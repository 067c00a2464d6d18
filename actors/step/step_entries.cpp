#include "actors/step/step_entries.hpp"

#include <algorithm>

#include "actors/step/beam_group.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {

Status StepEntries::match(const Step& step) {
  ++step_number_;
  entries_.clear();
  max_events_ = 0;
  for (const Row& row : step.rows) {
    Slot* slot = table_.find(row.sequence);
    if (slot != nullptr && std::exchange(slot->last_step, step_number_) == step_number_) {
      return invalid("rows: a sequence is listed twice");
    }
    entries_.push_back({&row, slot});
  }

  for (Entry& entry : entries_) {
    const Row& row = *entry.row;
    max_events_ += row.draft.size() + 1;
    if (entry.slot == nullptr) {
      entry.refusal = unknown_sequence();
    } else if (entry.slot->group) {
      if (Status status = match_beams(step, entry); !status.ok()) return status;
    } else if (row.draft.size() > limits::max_draft_length) {
      entry.refusal = past_limit("draft", "max_draft_length", limits::max_draft_length);
    } else {
      entry.refusal = check_tokens("draft", row.draft, vocabulary_size_);
    }
    if (!entry.refusal.ok()) entry.slot = nullptr;
    if (entry.slot != nullptr) write_order(step, row, *entry.slot, entry.slot->order);
  }
  return {};
}

Status StepEntries::match_beams(const Step& step, Entry& entry) {
  const BeamGroup& group = *entry.slot->group;
  if (group.ended()) {
    entry.refusal = group.ending();
    return {};
  }
  if (!entry.row->draft.empty()) return invalid("draft: not for beam search");
  if (!step.commit) return invalid("commit: beam search commits its own tokens");
  if (step.device_tokens != nullptr) return invalid("device_tokens: not for beam search");

  const std::span<Slot* const> members = group.members();
  const Slot* own = entry.slot;
  bool leads = true;
  for (std::size_t beam = 0; beam < members.size(); ++beam) {
    if (!group.live(beam)) {
      if (members[beam] == own) entry.slot = nullptr;
      continue;
    }
    if (members[beam]->last_step != step_number_) {
      return invalid("rows: every live beam of a group must be in the same step");
    }
    if (std::exchange(leads, false) && members[beam] == own) max_events_ += members.size();
  }
  return {};
}

TOMBOLA_STEP_PATH void StepEntries::write_order(const Step& step, const Row& row, const Slot& slot,
                                                kernels::RowInput& order) const {
  order.row = row;
  order.stream = step.logits.stream;
  order.dtype = step.logits.dtype;
  order.memory = step.logits.memory;
  order.commit = step.commit && !slot.group;
  order.proposal = step.proposal;
  order.attempt = step.attempt;
  order.logits.resize(row.draft.size() + 1);
  for (std::size_t link = 0; link < order.logits.size(); ++link) {
    order.logits[link] =
        row_address(step.logits, static_cast<std::size_t>(row.index) + link, vocabulary_size_);
  }
}

void StepEntries::book(EventBuffer& outbox, bool posted) noexcept {
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const Receipt receipt{posted ? Receipt::posted : static_cast<std::int32_t>(i),
                          static_cast<std::int32_t>(entry.row->draft.size() + 1)};
    if (!entry.refusal.ok()) {
      Event event{.finish = Finish::error, .status = std::move(entry.refusal)};
      outbox.promise(receipt);
      outbox.deliver(receipt, entry.row->sequence, {&event, 1});
    }
    // A group is booked whole at its first row.
    if (entry.slot == nullptr || entry.slot->row_state != RowState::none) continue;
    const BeamGroup* group = entry.slot->group.get();
    const auto members = group != nullptr ? group->members() : std::span(&entry.slot, 1);
    for (std::size_t beam = 0; beam < members.size(); ++beam) {
      const bool idle = group != nullptr && !group->live(beam);
      members[beam]->row_state = idle ? RowState::gathered : RowState::parked;
      members[beam]->receipt = receipt;
      outbox.promise(receipt);
    }
  }
}

}  // namespace tombola::actors
