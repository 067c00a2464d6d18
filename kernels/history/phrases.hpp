#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/history/growth.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// Finds the phrases of a list that end a run of tokens. Immutable; the list must outlive it.
class Phrases {
 public:
  /// Only a phrase's stem is matched: all but its last `unmatched` tokens. Empty stems are skipped.
  Phrases(const std::vector<std::vector<Token>>& phrases, std::size_t unmatched)
      : unmatched_(unmatched) {
    for (const auto& phrase : phrases) {
      if (phrase.size() <= unmatched) continue;
      entries_.push_back({phrase[phrase.size() - unmatched - 1], &phrase});
    }
    std::ranges::sort(entries_, {}, &Entry::stem_end);
  }

  /// Calls `visit(phrase)` for each phrase whose stem ends `tokens`.
  template <class Visit>
  void for_each_ending(std::span<const Token> tokens, Visit visit) const {
    if (tokens.empty()) return;
    // Not `equal_range`, whose result Clang 14 cannot compile with GCC 12's library.
    auto entry = std::ranges::lower_bound(entries_, tokens.back(), {}, &Entry::stem_end);
    for (; entry != entries_.end() && entry->stem_end == tokens.back(); ++entry) {
      const auto stem = std::span(*entry->phrase).first(entry->phrase->size() - unmatched_);
      if (stem.size() <= tokens.size() &&
          std::equal(stem.begin(), stem.end(), tokens.last(stem.size()).begin())) {
        visit(*entry->phrase);
      }
    }
  }

  std::size_t size() const { return entries_.size(); }
  std::size_t memory_bytes() const { return sizeof(Phrases) + heap_bytes(entries_); }

 private:
  struct Entry {
    Token stem_end;
    const std::vector<Token>* phrase;
  };

  std::size_t unmatched_;
  std::vector<Entry> entries_;
};

}  // namespace tombola::kernels
