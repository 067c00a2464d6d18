#include "kernels/history/breakers.hpp"

#include <algorithm>

namespace tombola::kernels {
namespace {

std::vector<std::string> strings_of(const Vocabulary& vocabulary, const Params& params) {
  if (vocabulary.text.empty()) return {};
  if (params.dry_sequence_breakers) return *params.dry_sequence_breakers;
  if (params.dry_sequence_breaker_ids) return {};
  return {"\n", ":", "\"", "*"};
}

}  // namespace

Breakers::Breakers(const Vocabulary& vocabulary, const Params& params)
    : vocabulary_(&vocabulary),
      ids_(params.dry_sequence_breaker_ids.value_or(std::vector<Token>{})),
      strings_(strings_of(vocabulary, params)) {
  std::ranges::sort(ids_);
}

bool Breakers::advance(State& state, Token token, WorkMeter& work) const {
  work.add(1);
  if (is_placeholder(token)) {
    state = StringMatcher::start;
    return false;
  }
  const bool in_text = !strings_.empty() && strings_.advance(state, vocabulary_->text[token], work);
  return in_text || std::ranges::binary_search(ids_, token);
}

Breakers::State Breakers::state_before(const Tokens& tokens, std::int32_t position,
                                       WorkMeter& work) const {
  std::int32_t first = position;
  std::size_t bytes = 0;
  while (bytes < strings_.context_bytes() && first > 0 && !is_placeholder(tokens[first - 1])) {
    bytes += vocabulary_->text[tokens[--first]].size();
    work.add(1);
  }
  State state = StringMatcher::start;
  for (; first < position; ++first) advance(state, tokens[first], work);
  return state;
}

// Text is matched forwards, but the latest breaker is usually near the end. So this reads stretches
// that double in length, from the last one back.
std::int32_t Breakers::after_latest(const Tokens& tokens, std::int32_t first, std::int32_t end,
                                    WorkMeter& work) const {
  if (ids_.empty() && strings_.empty()) return first;
  for (std::int32_t length = 32; end > first; end -= length, length *= 2) {
    const std::int32_t begin = std::max(first, end - length);
    State state = state_before(tokens, begin, work);
    std::int32_t after = begin;
    for (std::int32_t position = begin; position < end; ++position) {
      if (advance(state, tokens[position], work)) after = position + 1;
    }
    if (after != begin) return after;
  }
  return first;
}

std::size_t Breakers::memory_bytes() const {
  return sizeof(Breakers) + heap_bytes(ids_) + strings_.memory_bytes();
}

}  // namespace tombola::kernels
