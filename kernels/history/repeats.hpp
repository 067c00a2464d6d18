#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/history/gram_chains.hpp"
#include "kernels/history/gram_index.hpp"
#include "kernels/history/loops.hpp"

namespace tombola::kernels {

/// An earlier place where the end of the history occurs.
struct Match {
  std::int32_t end = 0;     ///< Its last position. The token after it would continue the repeat.
  std::int32_t length = 0;  ///< Exact as far back as the window reaches; it may count past that.
};

/// Keeps the matches of a growing history, for DRY and the n-gram ban. An index gives the places
/// where the last few tokens (a gram) occur, so the work follows the number of matches and not the
/// length of the history.
///
/// A match inside a loop is left out if the one a period later is as long and has the same
/// continuation. So a loop, anywhere in the history, costs no more than ordinary text.
class Repeats {
 public:
  /// Indexes the prompt. Every match of at least `shortest` tokens within the last `window` tokens
  /// will be found, but for those of a loop, and some shorter ones.
  Repeats(const Tokens& tokens, std::int32_t shortest, std::int32_t window, WorkMeter& work);

  /// Output positions are added in order and removed in reverse.
  void add(const Tokens& tokens, std::int32_t position);
  void remove(const Tokens& tokens, std::int32_t position);

  /// Brings `matches` up to date, once every token has been added.
  void update(const Tokens& tokens, WorkMeter& work);

  /// Latest first.
  std::span<const Match> matches() const { return matches_; }

  /// A guess, in constant time, at how many positions the next `update` will visit.
  std::int64_t expected_work(const Tokens& tokens) const;

  std::size_t memory_bytes() const;

 private:
  class Search;

  /// The first position at which a whole gram lies within the window of a history of `size`.
  std::int32_t first_end(std::int32_t size) const;

  std::int32_t gram_length_;
  std::int32_t window_;
  std::shared_ptr<const GramIndex> prompt_index_;
  GramChains output_chains_;
  Loops loops_;
  std::vector<Match> matches_;
  std::int32_t matched_size_ = -1;  ///< Of the history that `matches_` describes, if any.
  bool skipped_loop_ = false;       ///< Whether `matches_` leaves any out.
};

}  // namespace tombola::kernels
