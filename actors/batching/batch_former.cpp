#include "actors/batching/batch_former.hpp"

#include <algorithm>
#include <utility>

namespace tombola::actors {
namespace {

std::int32_t unfed(const Slot& slot) { return slot.model.length - slot.model.fed; }

bool in_use(const Slot* slot) { return slot->model.length > 0; }

}  // namespace

BatchFormer::BatchFormer(RequestTable& requests, StepLoop& steps, BatchLimits limits)
    : requests_(requests), steps_(steps), limits_(limits) {
  // A batch that ran out of memory halfway would leave the request table ahead of the model.
  const auto most = static_cast<std::size_t>(limits.sequences);
  batch_.chunks.reserve(most);
  batch_.sequences.reserve(most);
  batch_.rows.reserve(most);
  batch_.casualties.reserve(most + 1);
  decoding_.reserve(most);
  prefilling_.reserve(most);
}

const FormedBatch& BatchFormer::form(std::int64_t event_room) {
  ++number_;
  batch_.chunks.clear();
  batch_.sequences.clear();
  batch_.rows.clear();
  batch_.casualties.clear();
  event_room_ = event_room;
  tokens_left_ = limits_.tokens;
  first_refused_ = nullptr;

  sort_running();
  add_decodes();
  std::erase_if(prefilling_, [&](Slot* slot) { return !reserve(*slot, slot->model.length); });
  start_waiting();
  add_prompts();
  if (batch_.chunks.empty() && batch_.casualties.empty()) break_deadlock();
  return batch_;
}

/// Sorts the running sequences into those that decode and those that are still fed their prompt.
void BatchFormer::sort_running() {
  decoding_.clear();
  prefilling_.clear();
  for (SequenceGroup& group : requests_.running()) {
    if (group.shares_prompt) share_prompt(group);
    for (const Slot* slot : group.members) event_room_ -= slot->model.rows_due;
    const Together members = group.members;
    if (group.shares_prompt || (group.beams && unfed(*members.front()) > 1)) {
      prefilling_.push_back(members.front());
    } else if (group.beams) {
      decoding_.push_back(members);
    } else {
      for (std::size_t i = 0; i < members.size(); ++i) {
        if (unfed(*members[i]) > 1) {
          prefilling_.push_back(members[i]);
        } else {
          decoding_.push_back(members.subspan(i, 1));
        }
      }
    }
  }
}

/// Once the first sample has been fed the prompt, gives the others copies of its KV cache.
void BatchFormer::share_prompt(SequenceGroup& group) {
  const Slot& first = *group.members.front();
  if (group.members.size() > 1 && unfed(first) > 1) return;
  group.shares_prompt = false;
  for (Slot* other : Together(group.members).subspan(1)) {
    // A sample that gets no copy is fed the whole prompt, like any other sequence.
    if (!requests_.fork(first, *other).ok()) break;
  }
}

void BatchFormer::add_decodes() {
  if (limits_.halves || event_room_ < requests_.running_sequences()) {
    // Not all will fit, so they take turns.
    std::ranges::stable_sort(decoding_, {},
                             [](Together together) { return together.front()->model.last_batch; });
  }
  for (const Together together : decoding_) {
    if (!has_row_room()) return;
    const auto all_in_use = [&](auto test) {
      return std::ranges::all_of(together,
                                 [&](Slot* each) { return !in_use(each) || test(*each); });
    };
    if (!all_in_use([&](const Slot& slot) { return can_decode(slot); })) continue;
    if (!all_in_use([&](Slot& slot) { return reserve(slot, slot.model.fed + 1); })) continue;
    for (Slot* slot : together) {
      slot->model.last_batch = number_;
      if (!in_use(slot)) continue;
      const bool known = unfed(*slot) == 1;
      add(*slot, {.tokens = {&slot->model.last_token, known ? 1U : 0U},
                  .wants_logits = true,
                  .device_token = known ? nullptr : slot->model.device_token});
    }
  }
}

void BatchFormer::start_waiting() {
  std::list<SequenceGroup>& waiting = requests_.waiting();
  // KV cache that comes free goes to those who were refused it, and never to a newcomer.
  if (first_refused_ != nullptr) return;
  while (!waiting.empty() && places_needed(waiting.front()) <= free_places()) {
    if (!start(waiting.front())) return;
  }
  if (waiting.empty() || free_places() == 0 || !may_be_overtaken(waiting.front())) return;
  for (auto next = std::next(waiting.begin()); next != waiting.end() && free_places() > 0;) {
    SequenceGroup& group = *next++;
    if (std::ssize(group.members) <= free_places() && !start(group)) return;
  }
}

/// Starts as many of the group's sequences as fit. False if the model has no room for them.
bool BatchFormer::start(SequenceGroup& group) {
  Slot& first = *group.members.front();
  if (!reserve(first, first.model.length)) return false;
  const auto count = std::min<std::size_t>(group.members.size(), free_places());
  if (Status status = attempt([&] { requests_.start(group, count); }); !status.ok()) {
    batch_.casualties.push_back({first.id, std::move(status)});
    return false;
  }
  prefilling_.push_back(&first);
  return true;
}

/// Beams can only run together. Samples may start in parts, but the model is fed the prompt once
/// for each part, so they wait for a quarter of the batch.
std::int32_t BatchFormer::places_needed(const SequenceGroup& group) const {
  const auto count = static_cast<std::int32_t>(group.members.size());
  return group.beams ? count : std::min(count, std::max(limits_.sequences / 4, 1));
}

/// Later requests may use the free places for as long as the first could not start even without
/// them. After that no more overtake it, so it waits at most for those that did to end.
bool BatchFormer::may_be_overtaken(const SequenceGroup& first) const {
  std::int64_t places = free_places();
  for (const SequenceGroup& group : requests_.running()) {
    if (group.overtook) places += std::ssize(group.members);
  }
  return places < places_needed(first);
}

void BatchFormer::add_prompts() {
  if (prefilling_.empty()) return;
  // Short prompts pass long ones, and the oldest is sure of half of the tokens.
  Slot& oldest = *prefilling_.front();
  const std::int32_t set_aside = std::min(unfed(oldest), tokens_left_ - tokens_left_ / 2);
  std::ranges::stable_sort(prefilling_, {}, [](const Slot* slot) { return unfed(*slot); });
  bool oldest_is_fed = false;
  for (Slot* slot : prefilling_) {
    oldest_is_fed = oldest_is_fed || slot == &oldest;
    add_prompt_chunk(*slot, tokens_left_ - (oldest_is_fed ? 0 : set_aside));
  }
}

void BatchFormer::add_prompt_chunk(Slot& slot, std::int32_t most_tokens) {
  const SequenceGroup& group = *slot.model.group;
  const bool shared = group.shares_prompt && group.members.size() > 1;
  const bool wants_logits =
      unfed(slot) <= most_tokens && !shared && has_row_room() && !is_held(slot);
  const std::int32_t count = wants_logits ? unfed(slot) : std::min(most_tokens, unfed(slot) - 1);
  if (count == 0) return;
  if (wants_logits) slot.model.last_batch = number_;
  add(slot, {.tokens = std::span(*slot.model.prompt).subspan(slot.model.fed, count),
             .wants_logits = wants_logits});
}

void BatchFormer::add(Slot& slot, const Chunk& chunk) {
  Chunk& added = batch_.chunks.emplace_back(chunk);
  added.sequence = slot.model.cache;
  added.position = slot.model.fed;
  batch_.sequences.push_back(slot.id);
  const auto count = std::max(static_cast<std::int32_t>(chunk.tokens.size()), 1);
  slot.model.fed += count;
  tokens_left_ -= count;
  slot.model.device_token = nullptr;
  if (!chunk.wants_logits) return;
  ++slot.model.rows_due;
  slot.model.awaits_admission = false;
  batch_.rows.push_back(slot.id);
}

/// If every sequence that holds a KV cache was refused more, ends the youngest to make room.
void BatchFormer::break_deadlock() {
  const Slot* victim = first_refused_;
  if (victim == nullptr) return;
  const auto was_refused = [&](const Slot* slot) { return slot->model.refused_batch == number_; };
  for (const SequenceGroup& group : requests_.running()) {
    const bool search_is_stuck = group.beams && std::ranges::any_of(group.members, was_refused);
    for (const Slot* slot : group.members) {
      if (slot->model.reserved == 0) continue;
      if (slot->model.rows_due > 0 || !(search_is_stuck || was_refused(slot))) return;
      victim = slot;
    }
  }
  batch_.casualties.push_back(
      {victim->id, status_of(Code::busy, "the model's KV cache has no room")});
}

bool BatchFormer::has_row_room() const {
  const std::int64_t rows = std::ssize(batch_.rows);
  return rows < event_room_ && (!limits_.halves || 2 * rows < requests_.running_sequences());
}

bool BatchFormer::is_held(const Slot& slot) const {
  return slot.model.awaits_admission && !steps_.ready(slot.id);
}

bool BatchFormer::can_decode(const Slot& slot) const {
  const bool can_run_ahead =
      slot.model.device_token != nullptr && slot.model.length + 1 < slot.model.max_length;
  return (slot.model.rows_due == 0 || can_run_ahead) && !is_held(slot);
}

bool BatchFormer::reserve(Slot& slot, std::int32_t length) {
  const Result<bool> granted = requests_.reserve(slot, length);
  if (!granted.ok()) {
    batch_.casualties.push_back({slot.id, copy_of(granted.status())});
    return false;
  }
  if (!*granted) {
    slot.model.refused_batch = number_;
    if (first_refused_ == nullptr) first_refused_ = &slot;
  }
  return *granted;
}

}  // namespace tombola::actors
