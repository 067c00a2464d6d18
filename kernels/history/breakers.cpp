#include "kernels/history/breakers.hpp"

#include <algorithm>
#include <functional>
#include <string_view>

namespace tombola::kernels {
namespace {

/// More would be slow to look a token up in, and would hold memory that the lexicon has let go.
constexpr std::size_t most_shared_sets = 8;

Lexicon::TokenSet union_of(const std::vector<Lexicon::TokenSet>& sets) {
  auto all = std::make_shared<Lexicon::TokenBits>(sets.front()->size());
  for (const Lexicon::TokenSet& set : sets) {
    std::ranges::transform(*all, *set, all->begin(), std::bit_or());
  }
  return all;
}

}  // namespace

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
  for (const std::string& string : strings) {
    containing_.push_back(lexicon.tokens_containing(string));
    if (string.size() > 1) reversed_.emplace_back(string.rbegin(), string.rend());
  }
  if (containing_.size() > most_shared_sets) containing_ = {union_of(containing_)};
  containing_.shrink_to_fit();
  std::ranges::sort(reversed_);
}

bool Breakers::contains(Token token) const {
  return std::ranges::binary_search(ids_, token) ||
         std::ranges::any_of(containing_, [token](const Lexicon::TokenSet& set) {
           return ((*set)[token / 64] >> token % 64 & 1) != 0;
         });
}

bool Breakers::ends_at(const Tokens& tokens, std::int32_t position) const {
  if (contains(tokens[position])) return true;
  if (reversed_.empty()) return false;
  const std::size_t bytes = vocabulary_->text[tokens[position]].size();
  for (std::size_t end = 1; end <= bytes; ++end) {
    if (string_ends_at(tokens, position, end)) return true;
  }
  return false;
}

// Reads the text backwards and keeps the breakers that still fit, so their number hardly matters.
bool Breakers::string_ends_at(const Tokens& tokens, std::int32_t position, std::size_t end) const {
  std::string_view text = std::string_view(vocabulary_->text[tokens[position]]).substr(0, end);
  auto first = reversed_.begin();
  auto last = reversed_.end();
  for (std::size_t depth = 0; first != last; ++depth) {
    if (first->size() == depth) return true;
    while (text.empty() && position > 0) text = vocabulary_->text[tokens[--position]];
    if (text.empty()) return false;
    const auto byte = static_cast<unsigned char>(text.back());
    text.remove_suffix(1);
    const auto byte_of = [depth](const std::string& breaker) {
      return static_cast<unsigned char>(breaker[depth]);
    };
    if (byte_of(*first) != byte) first = std::ranges::lower_bound(first, last, byte, {}, byte_of);
    if (byte_of(last[-1]) != byte) last = std::ranges::upper_bound(first, last, byte, {}, byte_of);
  }
  return false;
}

std::size_t Breakers::memory_bytes() const {
  std::size_t bytes = heap_bytes(ids_) + heap_bytes(containing_) + heap_bytes(reversed_);
  for (const std::string& string : reversed_) bytes += string.capacity();
  return sizeof(Breakers) + bytes;
}

}  // namespace tombola::kernels
