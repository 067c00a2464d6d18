#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/history/breakers.hpp"
#include "kernels/history/edits.hpp"
#include "kernels/history/repeats.hpp"

namespace tombola::kernels {

/// Turns the matches of a history into DRY penalties.
class Dry {
 public:
  /// Finds the prompt's latest breaker. The vocabulary must outlive it.
  Dry(const Vocabulary& vocabulary, const Params& params, const Tokens& tokens, WorkMeter& work);

  std::int32_t window() const { return window_; }

  /// Output positions are added in order and removed in reverse.
  void add(const Tokens& tokens, std::int32_t position, WorkMeter& work);
  void remove(const Tokens& tokens, std::int32_t position);

  /// Replaces the last plan's penalties.
  void plan(const Tokens& tokens, std::span<const Match> matches, Edits& edits, WorkMeter& work);

  std::size_t penalised_count() const { return penalised_.size(); }
  std::size_t memory_bytes() const;

 private:
  void penalise(Token token, std::int32_t length, Edits& edits);
  void spare_breakers(Edits& edits, WorkMeter& work);

  double multiplier_;
  double base_;
  std::int32_t allowed_length_;
  std::int32_t window_;
  std::shared_ptr<const Breakers> breakers_;
  std::optional<Breakers::State> breaker_state_;  ///< After the latest token; a roll-back loses it.
  std::int32_t prompt_run_start_ = 0;  ///< The position after the prompt's latest breaker.
  std::int32_t run_start_ = 0;         ///< And after the history's.
  std::vector<bool> breaks_;           ///< For each output token.
  std::vector<Token> penalised_;
};

}  // namespace tombola::kernels
