#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/history/gram_chains.hpp"
#include "kernels/history/gram_index.hpp"

namespace tombola::kernels {

/// An earlier place where the end of the history occurs.
struct Match {
  std::int32_t end = 0;     ///< Its last position. The token after it would continue the repeat.
  std::int32_t length = 0;  ///< Exact as far back as the window reaches; it may count past that.
};

/// Keeps the matches of a growing history, for DRY and the n-gram ban. A new token extends the
/// matches that it continues and starts those in the chain of its gram, so the work follows the
/// number of matches and not the length of the history.
///
/// A latest match that overlaps the end of the history is a loop. The matches a whole number of
/// periods before it are shorter and share its continuation for as long as they last, so they are
/// left out, and a loop costs no more than ordinary text.
class Repeats {
 public:
  /// Indexes the prompt. Every match of at least `shortest` tokens within the last `window` tokens
  /// will be found, but for those of a loop, and some shorter ones.
  Repeats(const Tokens& tokens, std::int32_t shortest, std::int32_t window);

  /// Output positions are added in order and removed in reverse.
  void add(const Tokens& tokens, std::int32_t position);
  void remove(const Tokens& tokens, std::int32_t position);

  /// Brings `matches` up to date, once every token has been added.
  void update(const Tokens& tokens);

  std::span<const Match> matches() const { return matches_; }

  /// A guess, in constant time, at how many positions the next `update` will visit.
  std::int64_t expected_work(const Tokens& tokens) const;

  std::size_t memory_bytes() const;

 private:
  using Positions = std::span<const std::int32_t>;

  /// The first position at which a whole gram lies within the window of a history of `size`.
  std::int32_t first_end(std::int32_t size) const;

  /// The latest occurrence of the history's last gram before the one that ends at `end`, or a
  /// negative number. It drops from `in_prompt` the candidates that it passes.
  std::int32_t occurrence_before(const Tokens& tokens, std::int32_t end,
                                 Positions& in_prompt) const;

  /// Where in the prompt and the window the history's last gram may occur, latest first.
  Positions prompt_candidates(const Tokens& tokens) const;

  /// The earliest of the occurrences that `latest`, the latest match, stands for.
  std::int32_t skip_loop(const Tokens& tokens, Match latest);

  void extend(const Tokens& tokens);
  void rebuild(const Tokens& tokens);

  std::int32_t gram_length_;
  std::int32_t window_;
  std::shared_ptr<const GramIndex> prompt_index_;
  GramChains output_chains_;
  std::vector<Match> matches_;
  std::int32_t matched_size_ = -1;  ///< Of the history that `matches_` describes, if any.
  std::int32_t period_ = 0;         ///< Of the loop in which that history ends, if any.
};

}  // namespace tombola::kernels
