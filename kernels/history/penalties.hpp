#pragma once

#include <optional>

#include "kernels/history/history_mark.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// Keeps the counts and the `seen` marks that the three penalties act on.
class Penalties {
 public:
  /// Reads the prompt.
  Penalties(const Params& params, const Tokens& tokens, Edits& edits, WorkMeter& work);

  /// Output positions are added in order and removed in reverse.
  void add(const Tokens& tokens, std::int32_t position, Edits& edits);
  void remove(const Tokens& tokens, std::int32_t position, Edits& edits);

  std::size_t memory_bytes() const { return seen_ ? seen_->memory_bytes() : 0; }

 private:
  void count_all(std::span<const Token> tokens, Edits& edits, WorkMeter& work) const;
  void count(Token token, std::int32_t change, Edits& edits) const;

  /// With a window, a token is seen while it is counted. Without one, only the output is counted
  /// and `seen_` covers the prompt too.
  std::optional<std::int32_t> window_;
  std::optional<HistoryMark> seen_;
};

}  // namespace tombola::kernels
