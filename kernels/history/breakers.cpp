#include "kernels/history/breakers.hpp"

#include <algorithm>
#include <string_view>

namespace tombola::kernels {

Breakers::Breakers(const Lexicon& lexicon, const Params& params)
    : vocabulary_(&lexicon.vocabulary()),
      ids_(params.dry_sequence_breaker_ids.value_or(std::vector<Token>{})) {
  std::ranges::sort(ids_);
  if (vocabulary_->text.empty()) return;
  std::vector<std::string> strings;
  if (params.dry_sequence_breakers) {
    strings = *params.dry_sequence_breakers;
  } else if (!params.dry_sequence_breaker_ids) {
    strings = {"\n", ":", "\"", "*"};
  }
  for (std::string& string : strings) {
    containing_.push_back(lexicon.tokens_containing(string));
    if (string.size() > 1) spanning_.push_back(std::move(string));
  }
}

bool Breakers::contains(Token token) const {
  return std::ranges::binary_search(ids_, token) ||
         std::ranges::any_of(containing_, [token](const auto& set) { return (*set)[token]; });
}

bool Breakers::ends_at(const Tokens& tokens, std::int32_t position) const {
  if (contains(tokens[position])) return true;
  for (const std::string_view breaker : spanning_) {
    const std::string_view text = vocabulary_->text[tokens[position]];
    for (std::size_t here = 1; here < breaker.size() && here <= text.size(); ++here) {
      const std::size_t before = breaker.size() - here;
      if (text.starts_with(breaker.substr(before)) &&
          tokens.text_tail(*vocabulary_, 0, position, before) == breaker.substr(0, before)) {
        return true;
      }
    }
  }
  return false;
}

std::size_t Breakers::memory_bytes() const {
  std::size_t bytes = heap_bytes(ids_) + heap_bytes(containing_) + heap_bytes(spanning_);
  for (const std::string& string : spanning_) bytes += string.capacity();
  return sizeof(Breakers) + bytes;
}

}  // namespace tombola::kernels
