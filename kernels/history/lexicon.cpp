#include "kernels/history/lexicon.hpp"

#include <algorithm>

namespace tombola::kernels {

Lexicon::TokenSet Lexicon::tokens_containing(const std::string& string) const {
  std::unique_lock lock(mutex_);
  if (const auto found = cache_.find(string); found != cache_.end()) {
    found->second.last_use = ++uses_;
    return found->second.tokens;
  }
  lock.unlock();

  auto tokens = std::make_shared<TokenBits>((vocabulary_.text.size() + 63) / 64);
  for (std::size_t token = 0; token < vocabulary_.text.size(); ++token) {
    if (vocabulary_.text[token].find(string) == std::string::npos) continue;
    (*tokens)[token / 64] |= std::uint64_t{1} << token % 64;
  }

  lock.lock();
  if (cache_.size() >= cache_capacity) {
    cache_.erase(std::ranges::min_element(cache_, {},
                                          [](const auto& item) { return item.second.last_use; }));
  }
  return cache_.try_emplace(string, Entry{std::move(tokens), ++uses_}).first->second.tokens;
}

}  // namespace tombola::kernels
