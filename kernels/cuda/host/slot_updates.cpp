#include "kernels/cuda/host/slot_updates.hpp"

#include <algorithm>

#include "kernels/cuda/host/slot_rules.hpp"
#include "kernels/history/fixed_edits.hpp"

namespace tombola::kernels {
namespace {

using cuda::Cursor;
using cuda::SlotUpdate;

Cursor cursor_of(const History& history) {
  Cursor cursor{.size = history.size(),
                .forced = history.forced_token().value_or(-1),
                .ended = history.finish() != Finish::none};
  if (const Thought* thought = history.thought(); thought != nullptr && thought->is_open()) {
    cursor.thought_start = thought->start();
    cursor.phase = thought->is_closing() ? Cursor::Phase::closing : Cursor::Phase::thinking;
  }
  return cursor;
}

SlotUpdate::Words since(std::size_t first, const std::vector<std::uint32_t>& words) {
  return {static_cast<std::int64_t>(first), static_cast<std::int32_t>(words.size() - first)};
}

}  // namespace

void SlotUpdates::reset() {
  clears_.clear();
  changes_.clear();
  words_.clear();
}

void SlotUpdates::clear(std::int32_t slot, EntryStatus failure) {
  clears_.push_back(
      {.slot = slot, .failure = failure, .rules = {.is_placed = failure != EntryStatus::ok}});
}

void SlotUpdates::load(std::int32_t slot, const SlotSequence& sequence) {
  const History& history = sequence.history;
  SlotUpdate update{.kind = SlotUpdate::Kind::load,
                    .slot = slot,
                    .steering = sequence.steering,
                    .cursor = cursor_of(history)};
  const std::size_t first = words_.size();
  update.rules = cuda::rules_for(sequence, words_);
  update.lists = since(first, words_);
  update.fixed_edits = add_fixed_edits(history, update.rules);
  update.kept = update.rules.marks_prompt ? 0 : update.rules.first_kept;
  update.tokens = add_tokens(history.tokens(), update.kept);
  update.matches = add_matches(history);
  changes_.push_back(update);
}

void SlotUpdates::amend(std::int32_t slot, const SlotSequence& sequence, std::int32_t kept,
                        bool rolled_back) {
  const History& history = sequence.history;
  SlotUpdate update{.kind = SlotUpdate::Kind::append,
                    .slot = slot,
                    .steering = sequence.steering,
                    .kept = kept,
                    .tokens = add_tokens(history.tokens(), kept)};
  if (rolled_back || update.tokens.count > cuda::max_step_tokens) {
    update.kind = SlotUpdate::Kind::replace;
    update.cursor = cursor_of(history);
    update.matches = add_matches(history);
  }
  changes_.push_back(update);
}

SlotUpdate::Words SlotUpdates::add_tokens(const Tokens& tokens, std::int32_t first) {
  const std::size_t start = words_.size();
  const auto prompt = tokens.prompt().subspan(std::min(first, tokens.prompt_size()));
  const auto output = tokens.output().subspan(std::max(first - tokens.prompt_size(), 0));
  words_.insert(words_.end(), prompt.begin(), prompt.end());
  words_.insert(words_.end(), output.begin(), output.end());
  return since(start, words_);
}

/// The Z algorithm, on the history read backwards. It takes linear time even in a loop, where the
/// device's threads would each have to walk a whole match. A match is cut off where it leaves the
/// window, which it can never come back into.
SlotUpdate::Words SlotUpdates::add_matches(const History& history) {
  const Tokens& tokens = history.tokens();
  const std::int32_t size = std::min(tokens.size(), cuda::match_reach_of(history.params()));
  const std::size_t first = words_.size();
  words_.resize(first + size);
  const auto lengths = std::span(words_).subspan(first);
  const auto back = [&, last = tokens.size() - 1](std::int32_t by) { return tokens[last - by]; };
  for (std::int32_t distance = 1, left = 0, right = 0; distance < size; ++distance) {
    std::int32_t length = 0;
    if (distance < right) {
      length = std::min(right - distance, static_cast<std::int32_t>(lengths[distance - left]));
    }
    while (distance + length < size && back(length) == back(distance + length)) ++length;
    lengths[distance] = length;
    if (distance + length > right) {
      left = distance;
      right = distance + length;
    }
  }
  return since(first, words_);
}

SlotUpdate::Words SlotUpdates::add_fixed_edits(const History& history, cuda::SlotRules& rules) {
  const Params& params = history.params();
  Edits edits = fixed_edits(history.vocabulary(), params, history.stops());
  rules.has_fixed_edits = !edits.table.empty();
  if (params.min_tokens > 0) hold_back_stops(params, history.stops(), true, edits);
  std::vector<EditChange> listed;
  edits.table.list(listed);
  const std::size_t first = words_.size();
  for (const auto& [token, edit] : listed) {
    rules.has_held_tokens = rules.has_held_tokens || (edit.marks & Edit::held_back) != 0;
    const auto bias = same_bits<std::uint32_t>(rules.bias_is_late ? edit.dry : edit.bias);
    words_.insert(words_.end(), {static_cast<std::uint32_t>(token), bias, edit.marks});
  }
  return since(first, words_);
}

}  // namespace tombola::kernels
