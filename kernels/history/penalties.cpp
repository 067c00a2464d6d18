#include "kernels/history/penalties.hpp"

#include <algorithm>

#include "protocol/dialect_rules.hpp"
#include "protocol/effects.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {

static_assert(limits::max_history <= Edit::count_mask);

Penalties::Penalties(const Params& params, const Tokens& tokens, Edits& edits, WorkMeter& work)
    : window_(penalty_window(params)) {
  if (!window_) {
    if (params.repetition_penalty == 1) return;
    seen_ = rules_of(params).repetition_ignores_prompt
                ? HistoryMark(Edit::seen)
                : HistoryMark(Edit::seen, tokens, edits, work);
    return;
  }
  if (*window_ < 0) window_ = limits::max_history;
  count_all(tokens.prompt().last(std::min(*window_, tokens.prompt_size())), edits, work);
}

void Penalties::count_all(std::span<const Token> tokens, Edits& edits, WorkMeter& work) const {
  if (tokens.empty()) return;
  // A tally of every id edits each token once, and pays unless it would be nearly all zeros.
  constexpr std::ptrdiff_t most_ids_per_token = 16;
  const Token ids = std::max(0, std::ranges::max(tokens) + 1);
  const auto size = static_cast<std::int32_t>(tokens.size());
  if (ids > most_ids_per_token * size) {
    work.for_range(0, size, [&](std::int32_t i) { count(tokens[i], 1, edits); });
    return;
  }
  std::vector<std::int32_t> tally(ids);
  work.for_range(0, size, [&](std::int32_t i) {
    if (!is_placeholder(tokens[i])) ++tally[tokens[i]];
  });
  work.for_range(0, ids, [&](Token token) {
    if (tally[token] != 0) count(token, tally[token], edits);
  });
}

void Penalties::add(const Tokens& tokens, std::int32_t position, Edits& edits) {
  count(tokens[position], 1, edits);
  if (seen_) seen_->add(tokens[position], edits);
  if (window_ && position >= *window_) count(tokens[position - *window_], -1, edits);
}

void Penalties::remove(const Tokens& tokens, std::int32_t position, Edits& edits) {
  if (window_ && position >= *window_) count(tokens[position - *window_], 1, edits);
  if (seen_) seen_->remove(tokens[position], edits);
  count(tokens[position], -1, edits);
}

void Penalties::count(Token token, std::int32_t change, Edits& edits) const {
  edits.update(token, [&](Edit& edit) {
    edit.marks += static_cast<std::uint32_t>(change);
    if (!window_) return;
    edit.marks &= ~Edit::seen;
    if ((edit.marks & Edit::count_mask) != 0) edit.marks |= Edit::seen;
  });
}

}  // namespace tombola::kernels
