#include "kernels/history/penalties.hpp"

#include <algorithm>

#include "protocol/effects.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {

static_assert(limits::max_history <= Edit::count_mask);

Penalties::Penalties(const Params& params, const Tokens& tokens, Edits& edits)
    : window_(penalty_window(params)) {
  if (!window_) {
    if (params.repetition_penalty != 1) seen_.emplace(Edit::seen, tokens, edits);
    return;
  }
  if (*window_ < 0) window_ = limits::max_history;
  for (const Token token : tokens.prompt().last(std::min(*window_, tokens.prompt_size()))) {
    count(token, 1, edits);
  }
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
