#include "kernels/history/dry.hpp"

#include <algorithm>

#include "tombola/limits.hpp"

namespace tombola::kernels {

Dry::Dry(const Vocabulary& vocabulary, const Params& params, const Tokens& tokens, WorkMeter& work)
    : multiplier_(params.dry_multiplier),
      base_(params.dry_base),
      allowed_length_(params.dry_allowed_length),
      window_(params.dry_penalty_last_n < 0 ? limits::max_history : params.dry_penalty_last_n),
      breakers_(std::make_shared<const Breakers>(vocabulary, params)),
      prompt_run_start_(breakers_->after_latest(tokens, std::max(0, tokens.prompt_size() - window_),
                                                tokens.prompt_size(), work)),
      run_start_(prompt_run_start_) {}

void Dry::add(const Tokens& tokens, std::int32_t position, WorkMeter& work) {
  if (!breaker_state_) breaker_state_ = breakers_->state_before(tokens, position, work);
  breaks_.push_back(breakers_->advance(*breaker_state_, tokens[position], work));
  if (breaks_.back()) run_start_ = position + 1;
}

void Dry::remove(const Tokens& tokens, std::int32_t position) {
  breaks_.pop_back();
  breaker_state_.reset();
  if (run_start_ <= position) return;
  const auto up_to_breaker = breaks_.rend() - std::find(breaks_.rbegin(), breaks_.rend(), true);
  run_start_ = up_to_breaker == 0 ? prompt_run_start_
                                  : tokens.prompt_size() + static_cast<std::int32_t>(up_to_breaker);
}

void Dry::plan(const Tokens& tokens, std::span<const Match> matches, Edits& edits,
               WorkMeter& work) {
  for (const Token token : penalised_) edits.update(token, [](Edit& edit) { edit.dry = 0; });
  penalised_.clear();
  const std::int32_t run = tokens.size() - run_start_;
  if (run < allowed_length_) return;

  // In a loop every match has the same continuation, which is then looked up only once.
  const std::int32_t window_start = std::max(0, tokens.size() - window_);
  Token token = 0;
  std::int32_t longest = 0;
  for (const Match& match : matches) {
    const std::int32_t length = std::min({match.length, run, match.end - window_start + 1});
    if (length < allowed_length_) continue;
    if (const Token next = tokens[match.end + 1]; next != token) {
      penalise(token, longest, edits);
      token = next;
      longest = 0;
    }
    longest = std::max(longest, length);
  }
  penalise(token, longest, edits);
  spare_breakers(edits, work);
}

/// This comes last, so that a token's text is read once however many matches it continues.
void Dry::spare_breakers(Edits& edits, WorkMeter& work) {
  std::erase_if(penalised_, [&](Token token) {
    return breakers_->contains(token, work) &&
           edits.update(token, [](Edit& edit) { edit.dry = 0; });
  });
}

void Dry::penalise(Token token, std::int32_t length, Edits& edits) {
  if (length < allowed_length_) return;
  edits.update(token, [&](Edit& edit) {
    if (edit.dry == 0) push_tightly(penalised_, token);
    edit.dry = std::max(edit.dry, dry_penalty(multiplier_, base_, length - allowed_length_));
  });
}

std::size_t Dry::memory_bytes() const {
  return breakers_->memory_bytes() + heap_bytes(breaks_) + heap_bytes(penalised_);
}

}  // namespace tombola::kernels
