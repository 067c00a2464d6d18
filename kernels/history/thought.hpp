#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/history/tokens.hpp"
#include "kernels/history/work_meter.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// Follows a reasoning model's thoughts, the tokens between a start marker and an end marker, and
/// says which token to force once a thought must end. The parameters must outlive it.
class Thought {
 public:
  /// Reads the prompt.
  Thought(const Params& params, const Tokens& tokens, WorkMeter& work);

  /// Takes in the last of `tokens`.
  void add(const Tokens& tokens);

  /// Forgets the tokens from position `size` on, which are output.
  void truncate(std::int32_t size);

  bool is_open() const { return phase() != Phase::outside; }
  bool is_closing() const { return phase() == Phase::closing; }

  /// The position after the start marker of the open thought.
  std::int32_t start() const { return changes_[changes_.size() - (is_closing() ? 2 : 1)].size; }

  /// Has the end marker forced from the next token on. A thought is open.
  void close(const Tokens& tokens);

  /// The next token of the end marker, while the thought is closing.
  std::optional<Token> forced_token(const Tokens& tokens) const;

  std::size_t memory_bytes() const { return heap_bytes(changes_); }

 private:
  enum class Phase : std::uint8_t { outside, thinking, closing };

  /// The phase from the moment that the history had `size` tokens.
  struct Change {
    std::int32_t size : 24;
    Phase phase : 8;
  };

  Phase phase() const { return changes_.empty() ? Phase::outside : changes_.back().phase; }

  void read_marker(const Tokens& tokens, std::int32_t size);
  void check_budget(const Tokens& tokens);

  std::span<const Token> start_marker_;
  std::span<const Token> end_marker_;
  std::optional<std::int32_t> budget_;
  std::vector<Change> changes_;  ///< Kept so that a roll-back need not read the history again.
};

}  // namespace tombola::kernels
