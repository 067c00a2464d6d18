#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/history/history_mark.hpp"
#include "kernels/history/phrases.hpp"
#include "kernels/history/repeats.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// The bans that come and go with the history: bad words and repeated n-grams. It lifts only those
/// that it laid, so a token that the request bans outright stays banned.
class Bans {
 public:
  static bool wanted(const Params& params);

  /// Reads the prompt, after the outright bans are in place. The parameters must outlive it.
  Bans(const Params& params, const Tokens& tokens, Edits& edits, WorkMeter& work);

  /// Lifts the last plan's bans. It comes before `add`.
  void lift(Edits& edits);

  /// Output positions are added in order and removed in reverse.
  void add(const Tokens& tokens, std::int32_t position, Edits& edits);
  void remove(const Tokens& tokens, std::int32_t position, Edits& edits);

  void plan(const Tokens& tokens, std::span<const Match> matches, Edits& edits);

  std::size_t banned_count() const { return banned_.size(); }
  std::size_t memory_bytes() const;

 private:
  void ban(Token token, Edits& edits);

  std::int32_t ngram_size_;
  bool words_begin_in_prompt_;
  std::shared_ptr<const Phrases> bad_words_;
  std::optional<HistoryMark> used_;  ///< For n-grams of one token, which have no stem to match.
  std::vector<Token> banned_;
};

}  // namespace tombola::kernels
