#include "kernels/history/planner.hpp"

#include <algorithm>

#include "protocol/effects.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

// Rough costs on a current x86 core, with cold caches.
constexpr std::int64_t token_ns = 150;
constexpr std::int64_t edit_ns = 40;
constexpr std::int64_t match_ns = 20;

}  // namespace

bool Planner::wanted(const Params& params) {
  return uses_penalties(params) || uses_dry(params) || Bans::wanted(params);
}

Planner::Planner(const Vocabulary& vocabulary, const Params& params, const Tokens& tokens,
                 Edits& edits, WorkMeter& work)
    : added_(tokens.prompt_size()) {
  if (uses_penalties(params)) penalties_.emplace(params, tokens, edits, work);
  if (uses_dry(params)) dry_.emplace(vocabulary, params, tokens, work);
  if (Bans::wanted(params)) bans_.emplace(params, tokens, edits, work);
  if (const std::int32_t stem = params.no_repeat_ngram_size - 1; stem > 0) {
    repeats_.emplace(tokens, dry_ ? std::min(stem, params.dry_allowed_length) : stem,
                     limits::max_history, work);
  } else if (dry_) {
    repeats_.emplace(tokens, params.dry_allowed_length, dry_->window(), work);
  }
}

void Planner::plan(const Tokens& tokens, Edits& edits, WorkMeter& work) {
  if (is_current(tokens)) return;
  if (bans_) bans_->lift(edits);
  for (; added_ < tokens.size(); ++added_) {
    if (penalties_) penalties_->add(tokens, added_, edits);
    if (dry_) dry_->add(tokens, added_, work);
    if (bans_) bans_->add(tokens, added_, edits);
    if (repeats_) repeats_->add(tokens, added_);
    work.add(1);
  }
  if (repeats_) repeats_->update(tokens, work);
  const auto matches = repeats_ ? repeats_->matches() : std::span<const Match>();
  if (dry_) dry_->plan(tokens, matches, edits, work);
  if (bans_) bans_->plan(tokens, matches, edits);
  planned_ = true;
}

void Planner::roll_back(const Tokens& tokens, std::int32_t size, Edits& edits) {
  while (added_ > size) {
    --added_;
    if (penalties_) penalties_->remove(tokens, added_, edits);
    if (dry_) dry_->remove(tokens, added_);
    if (bans_) bans_->remove(tokens, added_, edits);
    if (repeats_) repeats_->remove(tokens, added_);
    planned_ = false;
  }
}

std::int64_t Planner::cost_ns(const Tokens& tokens) const {
  if (is_current(tokens)) return 0;
  const std::size_t lifted =
      (dry_ ? dry_->penalised_count() : 0) + (bans_ ? bans_->banned_count() : 0);
  return token_ns * (1 + tokens.size() - added_) + edit_ns * static_cast<std::int64_t>(lifted) +
         (repeats_ ? match_ns * repeats_->expected_work(tokens) : 0);
}

std::size_t Planner::memory_bytes() const {
  const auto bytes = [](const auto& part) { return part ? part->memory_bytes() : 0; };
  return bytes(penalties_) + bytes(dry_) + bytes(bans_) + bytes(repeats_);
}

}  // namespace tombola::kernels
