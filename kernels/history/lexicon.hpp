#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// A vocabulary with what has been worked out from its text. Safe to use from any thread.
class Lexicon {
 public:
  /// A bit for each token, from the lowest of the first word.
  using TokenBits = std::vector<std::uint64_t>;
  using TokenSet = std::shared_ptr<const TokenBits>;

  /// How many strings are remembered, at V / 8 bytes each.
  static constexpr std::size_t cache_capacity = 512;

  explicit Lexicon(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  const Vocabulary& vocabulary() const { return vocabulary_; }

  /// The first call for a string reads the whole vocabulary, with no lock held. Only admission
  /// calls this, so a decoding sequence never waits for it.
  TokenSet tokens_containing(const std::string& string) const;

 private:
  struct Entry {
    TokenSet tokens;
    std::uint64_t last_use = 0;
  };

  Vocabulary vocabulary_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, Entry> cache_;
  mutable std::uint64_t uses_ = 0;
};

}  // namespace tombola::kernels
