#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "kernels/history/gram_chains.hpp"
#include "kernels/history/gram_index.hpp"

namespace tombola::kernels {

/// Walks the earlier places where the history's last gram ends, from the latest back to `first`.
class Occurrences {
 public:
  Occurrences(const Tokens& tokens, std::int32_t gram_length, std::int32_t first,
              const GramIndex& prompt_index, const GramChains& output_chains)
      : tokens_(tokens),
        output_chains_(output_chains),
        gram_length_(gram_length),
        first_(first),
        in_prompt_(prompt_index.candidates(tokens, first)) {
    for (const std::int32_t at : in_prompt_.first(std::min(in_prompt_.size(), fetched_ahead))) {
      __builtin_prefetch(&tokens.prompt()[at]);
    }
  }

  bool occurs_at(std::int32_t position) const {
    const std::int32_t last = tokens_.size() - 1;
    std::int32_t back = 0;
    while (back < gram_length_ && tokens_[position - back] == tokens_[last - back]) ++back;
    return back == gram_length_;
  }

  /// The latest one before `end`, where the gram also ends, or a negative number. Each call's `end`
  /// is at most the answer to the one before.
  std::int32_t before(std::int32_t end) {
    if (end >= output_chains_.first()) {
      for (auto at = output_chains_.previous(end); at >= first_; at = output_chains_.previous(at)) {
        if (occurs_at(at)) return at;
      }
    }
    if (!in_prompt_.empty() && in_prompt_.front() >= end) {
      in_prompt_ = {std::ranges::upper_bound(in_prompt_, end, std::greater<>()), in_prompt_.end()};
    }
    while (!in_prompt_.empty()) {
      if (in_prompt_.size() > fetched_ahead) {
        __builtin_prefetch(&tokens_.prompt()[in_prompt_[fetched_ahead]]);
      }
      const std::int32_t at = in_prompt_.front();
      in_prompt_ = in_prompt_.subspan(1);
      if (occurs_at(at)) return at;
    }
    return GramChains::none;
  }

 private:
  /// The tokens of this many candidates are asked for early, so that their cache misses overlap.
  static constexpr std::size_t fetched_ahead = 16;

  const Tokens& tokens_;
  const GramChains& output_chains_;
  std::int32_t gram_length_;
  std::int32_t first_;
  std::span<const std::int32_t> in_prompt_;  ///< The candidates that are left, latest first.
};

}  // namespace tombola::kernels
