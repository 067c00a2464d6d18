#include "kernels/history/thought.hpp"

#include <algorithm>

#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

/// Whether the positions from `first` up to `end` end in `phrase`.
bool ends_in(const Tokens& tokens, std::int32_t first, std::int32_t end,
             std::span<const Token> phrase) {
  if (end - first < std::ssize(phrase)) return false;
  return std::all_of(phrase.rbegin(), phrase.rend(),
                     [&](Token token) { return tokens[--end] == token; });
}

}  // namespace

static_assert(limits::max_history < 1 << 23, "a size must fit a Change");

Thought::Thought(const Params& params, const Tokens& tokens, WorkMeter& work)
    : start_marker_(params.reasoning_start_ids),
      end_marker_(params.reasoning_end_ids),
      budget_(params.thinking_token_budget) {
  work.for_range(0, tokens.prompt_size(), [&](std::int32_t position) {
    read_marker(tokens, position + 1);
    // Nothing rolls back into the prompt, so only its last change matters.
    if (changes_.size() > 1) changes_.erase(changes_.begin());
  });
  check_budget(tokens);
}

void Thought::add(const Tokens& tokens) {
  read_marker(tokens, tokens.size());
  check_budget(tokens);
}

/// A start marker inside the end marker must not undo the closing.
void Thought::read_marker(const Tokens& tokens, std::int32_t size) {
  if (is_open() && ends_in(tokens, start(), size, end_marker_)) {
    push_tightly(changes_, {size, Phase::outside});
  } else if (!is_closing() && ends_in(tokens, 0, size, start_marker_)) {
    push_tightly(changes_, {size, Phase::thinking});
  }
}

void Thought::check_budget(const Tokens& tokens) {
  if (budget_ && is_open() && tokens.size() - start() >= *budget_) close(tokens);
}

void Thought::close(const Tokens& tokens) {
  if (!is_closing()) push_tightly(changes_, {tokens.size(), Phase::closing});
}

void Thought::truncate(std::int32_t size) {
  while (!changes_.empty() && changes_.back().size > size) changes_.pop_back();
}

/// The model may have begun the marker by itself.
std::optional<Token> Thought::forced_token(const Tokens& tokens) const {
  if (!is_closing()) return {};
  std::size_t done = end_marker_.size() - 1;
  while (!ends_in(tokens, start(), tokens.size(), end_marker_.first(done))) --done;
  return end_marker_[done];
}

}  // namespace tombola::kernels
