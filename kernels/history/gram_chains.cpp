#include "kernels/history/gram_chains.hpp"

#include <utility>

#include "kernels/history/gram_index.hpp"

namespace tombola::kernels {

void GramChains::push(const Tokens& tokens) {
  push_tightly(previous_, none);
  if (previous_.size() > 2 * heads_.size()) {
    rehash(tokens);
  } else {
    link(tokens, first_ + static_cast<std::int32_t>(previous_.size()) - 1);
  }
}

void GramChains::pop(const Tokens& tokens) {
  const std::int32_t last = first_ + static_cast<std::int32_t>(previous_.size()) - 1;
  heads_[bucket(tokens, last)] = previous_.back();
  previous_.pop_back();
}

std::size_t GramChains::bucket(const Tokens& tokens, std::int32_t position) const {
  return gram_bucket(tokens, position, gram_length_, heads_.size());
}

void GramChains::link(const Tokens& tokens, std::int32_t position) {
  previous_[position - first_] = std::exchange(heads_[bucket(tokens, position)], position);
}

void GramChains::rehash(const Tokens& tokens) {
  heads_.assign(gram_bucket_count(previous_.size()), none);
  const std::int32_t end = first_ + static_cast<std::int32_t>(previous_.size());
  for (std::int32_t position = first_; position < end; ++position) link(tokens, position);
}

}  // namespace tombola::kernels
