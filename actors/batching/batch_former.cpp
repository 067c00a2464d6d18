#include "actors/batching/batch_former.hpp"

#include <algorithm>
#include <utility>

namespace tombola::actors {
namespace {

std::int32_t unfed(const Member& member) { return member.length - member.fed; }

bool in_use(const Member* member) { return member->length > 0; }

}  // namespace

BatchFormer::BatchFormer(RequestTable& requests, BatchLimits limits,
                         std::function<bool(SequenceId)> ready)
    : requests_(requests), limits_(limits), ready_(std::move(ready)) {
  // A batch that ran out of memory halfway would leave the requests ahead of the model.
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
  std::erase_if(prefilling_, [&](Member* member) { return !reserve(*member, member->length); });
  start_waiting();
  add_prompts();
  if (batch_.chunks.empty() && batch_.casualties.empty()) break_deadlock();
  return batch_;
}

void BatchFormer::sort_running() {
  decoding_.clear();
  prefilling_.clear();
  for (SequenceGroup& group : requests_.running()) {
    if (group.shares_prompt) share_prompt(group);
    for (const Member* member : group.members) event_room_ -= member->rows_due;
    const Unit members = group.members;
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

void BatchFormer::share_prompt(SequenceGroup& group) {
  const Member& first = *group.members.front();
  if (group.members.size() > 1 && unfed(first) > 1) return;
  group.shares_prompt = false;
  for (Member* other : Unit(group.members).subspan(1)) {
    // A sample that gets no copy is fed the whole prompt, like any other sequence.
    if (!requests_.fork(first, *other).ok()) break;
  }
}

void BatchFormer::add_decodes() {
  if (limits_.halves || event_room_ < requests_.running_members()) {
    // Not all will fit, so they take turns.
    std::ranges::stable_sort(decoding_, {}, [](Unit unit) { return unit.front()->last_batch; });
  }
  for (const Unit unit : decoding_) {
    if (!has_row_room()) return;
    const auto all_in_use = [&](auto test) {
      return std::ranges::all_of(unit, [&](Member* each) { return !in_use(each) || test(*each); });
    };
    if (!all_in_use([&](const Member& member) { return can_decode(member); })) continue;
    if (!all_in_use([&](Member& member) { return reserve(member, member.fed + 1); })) continue;
    for (Member* member : unit) {
      member->last_batch = number_;
      if (!in_use(member)) continue;
      const bool known = unfed(*member) == 1;
      add(*member, {.tokens = {&member->last_token, known ? 1U : 0U},
                    .wants_logits = true,
                    .device_token = known ? nullptr : member->device_token});
    }
  }
}

void BatchFormer::start_waiting() {
  // Room that comes free goes to those who were refused it, and never to a newcomer.
  while (first_refused_ == nullptr) {
    SequenceGroup* group = requests_.next_waiting();
    if (group == nullptr) return;
    if (requests_.running_members() + std::ssize(group->members) > limits_.sequences) return;
    Member& first = *group->members.front();
    if (!reserve(first, first.length)) return;
    requests_.start_next_waiting();
    prefilling_.push_back(&first);
  }
}

void BatchFormer::add_prompts() {
  if (prefilling_.empty()) return;
  // Short prompts pass long ones, and the oldest is sure of half of the tokens.
  Member& oldest = *prefilling_.front();
  const std::int32_t set_aside = std::min(unfed(oldest), tokens_left_ - tokens_left_ / 2);
  std::ranges::stable_sort(prefilling_, {}, [](const Member* member) { return unfed(*member); });
  bool oldest_is_fed = false;
  for (Member* member : prefilling_) {
    oldest_is_fed = oldest_is_fed || member == &oldest;
    add_prompt_chunk(*member, tokens_left_ - (oldest_is_fed ? 0 : set_aside));
  }
}

void BatchFormer::add_prompt_chunk(Member& member, std::int32_t most_tokens) {
  const SequenceGroup& group = *member.group;
  const bool shared = group.shares_prompt && group.members.size() > 1;
  const bool wants_logits =
      unfed(member) <= most_tokens && !shared && has_row_room() && !is_held(member);
  const std::int32_t count =
      wants_logits ? unfed(member) : std::min(most_tokens, unfed(member) - 1);
  if (count == 0) return;
  if (wants_logits) member.last_batch = number_;
  add(member, {.tokens = std::span(*member.prompt).subspan(member.fed, count),
               .wants_logits = wants_logits});
}

void BatchFormer::add(Member& member, const Chunk& chunk) {
  Chunk& added = batch_.chunks.emplace_back(chunk);
  added.sequence = member.cache;
  added.position = member.fed;
  batch_.sequences.push_back(member.id);
  const auto count = std::max(static_cast<std::int32_t>(chunk.tokens.size()), 1);
  member.fed += count;
  tokens_left_ -= count;
  member.device_token = nullptr;
  if (!chunk.wants_logits) return;
  ++member.rows_due;
  member.awaits_admission = false;
  batch_.rows.push_back(member.id);
}

void BatchFormer::break_deadlock() {
  const Member* victim = first_refused_;
  if (victim == nullptr) return;
  const auto was_refused = [&](const Member* member) { return member->refused_batch == number_; };
  for (const SequenceGroup& group : requests_.running()) {
    const bool search_is_stuck = group.beams && std::ranges::any_of(group.members, was_refused);
    for (const Member* member : group.members) {
      if (member->reserved == 0) continue;
      if (member->rows_due > 0 || !(search_is_stuck || was_refused(member))) return;
      victim = member;
    }
  }
  batch_.casualties.push_back(
      {victim->id, status_of(Code::busy, "the model's KV cache has no room")});
}

bool BatchFormer::has_row_room() const {
  const std::int64_t rows = std::ssize(batch_.rows);
  return rows < event_room_ && (!limits_.halves || 2 * rows < requests_.running_members());
}

bool BatchFormer::is_held(const Member& member) const {
  return member.awaits_admission && !ready_(member.id);
}

bool BatchFormer::can_decode(const Member& member) const {
  const bool can_run_ahead =
      member.device_token != nullptr && member.length + 1 < member.max_length;
  return (member.rows_due == 0 || can_run_ahead) && !is_held(member);
}

bool BatchFormer::reserve(Member& member, std::int32_t length) {
  const Result<bool> granted = requests_.reserve(member, length);
  if (!granted.ok()) {
    batch_.casualties.push_back({member.id, copy_of(granted.status())});
    return false;
  }
  if (!*granted) {
    member.refused_batch = number_;
    if (first_refused_ == nullptr) first_refused_ = &member;
  }
  return *granted;
}

}  // namespace tombola::actors
