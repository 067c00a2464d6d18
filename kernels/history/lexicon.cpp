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

  auto tokens = std::make_shared<std::vector<bool>>(vocabulary_.text.size());
  for (std::size_t token = 0; token < tokens->size(); ++token) {
    if (vocabulary_.text[token].find(string) != std::string::npos) (*tokens)[token] = true;
  }

  lock.lock();
  if (cache_.size() >= cache_capacity) {
    cache_.erase(std::ranges::min_element(cache_, {},
                                          [](const auto& item) { return item.second.last_use; }));
  }
  return cache_.try_emplace(string, Entry{std::move(tokens), ++uses_}).first->second.tokens;
}

}  // namespace tombola::kernels
