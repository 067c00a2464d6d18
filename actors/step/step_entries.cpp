#include "actors/step/step_entries.hpp"

#include <algorithm>

#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::actors {

Status StepEntries::match(const Step& step, bool from_arrays) {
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

  // A search cannot go on without one of its beams, so it ends if any has no room to grow.
  for (const Entry& entry : entries_) {
    if (entry.slot == nullptr || !entry.slot->beams || entry.slot->beams->ended()) continue;
    entry.slot->beams->ending = table_.room_to_grow(*entry.slot);
  }

  for (Entry& entry : entries_) {
    const Row& row = *entry.row;
    max_events_ += row.draft.size() + 1;
    if (entry.slot == nullptr) {
      entry.refusal = unknown_sequence();
    } else if (entry.slot->placed && !from_arrays) {
      entry.refusal = invalid("sequence: it has a slot, so only `step` draws it");
    } else if (entry.slot->beams) {
      if (Status status = match_beams(step, entry); !status.ok()) return status;
    } else if (row.draft.size() > limits::max_draft_length) {
      entry.refusal = past_limit("draft", "max_draft_length", limits::max_draft_length);
    } else {
      entry.refusal = check_tokens("draft", row.draft, vocabulary_size_);
      if (entry.refusal.ok()) entry.refusal = table_.room_to_grow(*entry.slot);
    }
    if (!entry.refusal.ok()) entry.slot = nullptr;
    if (entry.slot != nullptr) write_input(step, row, *entry.slot);
  }
  return {};
}

Status StepEntries::match_beams(const Step& step, Entry& entry) {
  const BeamGroup& group = *entry.slot->beams;
  if (group.ended()) {
    entry.refusal = group.ending;
    return {};
  }
  if (!entry.row->draft.empty()) return invalid("draft: not for beam search");
  if (!step.commit) return invalid("commit: beam search commits its own tokens");
  if (step.device_tokens != nullptr) return invalid("device_tokens: not for beam search");

  const std::span<Slot* const> members = group.members;
  const Slot* own = entry.slot;
  bool leads = true;
  for (std::size_t beam = 0; beam < members.size(); ++beam) {
    if (!group.search.live(beam)) {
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

TOMBOLA_STEP_PATH void StepEntries::write_input(const Step& step, const Row& row,
                                                Slot& slot) const {
  kernels::RowInput& input = slot.input;
  input.row = row;
  input.stream = step.logits.stream;
  input.dtype = step.logits.dtype;
  input.memory = step.logits.memory;
  input.commit = step.commit && !slot.beams;
  input.proposal = step.proposal;
  input.attempt = step.attempt;
  input.arrays = nullptr;
  input.logits.resize(row.draft.size() + 1);
  for (std::size_t position = 0; position < input.logits.size(); ++position) {
    input.logits[position] =
        row_address(step.logits, static_cast<std::size_t>(row.index) + position, vocabulary_size_);
  }
}

}  // namespace tombola::actors
