#pragma once

#include <vector>

#include "kernels/history/edits.hpp"
#include "kernels/history/tokens.hpp"
#include "kernels/history/work_meter.hpp"

namespace tombola::kernels {

/// Keeps a mark on every token that occurs in the history.
class HistoryMark {
 public:
  /// Leaves the prompt unmarked.
  explicit HistoryMark(Edit::Mark mark) : mark_(mark) {}

  HistoryMark(Edit::Mark mark, const Tokens& tokens, Edits& edits, WorkMeter& work) : mark_(mark) {
    work.for_range(0, tokens.prompt_size(),
                   [&](std::int32_t position) { edits.mark(tokens.prompt()[position], mark); });
  }

  void add(Token token, Edits& edits) { was_first_.push_back(edits.mark(token, mark_)); }

  /// `token` is the one added last.
  void remove(Token token, Edits& edits) {
    if (was_first_.back()) edits.unmark(token, mark_);
    was_first_.pop_back();
  }

  std::size_t memory_bytes() const { return heap_bytes(was_first_); }

 private:
  Edit::Mark mark_;
  std::vector<bool> was_first_;  ///< For each output token, whether it set the mark.
};

}  // namespace tombola::kernels
