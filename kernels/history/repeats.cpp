#include "kernels/history/repeats.hpp"

#include <algorithm>
#include <array>

namespace tombola::kernels {
namespace {

/// Longer grams cost more to hash and compare, and their chains are hardly shorter.
constexpr std::int32_t longest_gram = 4;

}  // namespace

Repeats::Repeats(const Tokens& tokens, std::int32_t shortest, std::int32_t window)
    : gram_length_(std::min(shortest, longest_gram)),
      window_(window),
      prompt_chains_(std::make_shared<const GramChains>(
          tokens, gram_length_, first_end(tokens.prompt_size()), tokens.prompt_size())),
      output_chains_(tokens, gram_length_, std::max(tokens.prompt_size(), gram_length_ - 1), 0) {}

void Repeats::add(const Tokens& tokens, std::int32_t position) {
  if (position >= output_chains_.first()) output_chains_.push(tokens);
}

void Repeats::remove(const Tokens& tokens, std::int32_t position) {
  if (position >= output_chains_.first()) output_chains_.pop(tokens);
  matched_size_ = -1;
}

std::int32_t Repeats::first_end(std::int32_t size) const {
  return std::max(0, size - window_) + gram_length_ - 1;
}

template <class Visit>
void Repeats::for_each_occurrence(const Tokens& tokens, Visit visit) const {
  const std::int32_t last = tokens.size() - 1;
  const std::int32_t first = first_end(tokens.size());
  if (last <= first) return;
  std::array<Token, longest_gram> gram{};
  for (std::int32_t back = 0; back < gram_length_; ++back) gram[back] = tokens[last - back];
  for (const GramChains* chains : {&output_chains_, prompt_chains_.get()}) {
    for (auto end = chains->head(tokens, last); end >= first; end = chains->previous(end)) {
      std::int32_t back = 0;
      while (back < gram_length_ && tokens[end - back] == gram[back]) ++back;
      if (back == gram_length_ && end != last) visit(end);
    }
  }
}

void Repeats::update(const Tokens& tokens) {
  if (matched_size_ == tokens.size()) return;
  if (matched_size_ >= 0 && matched_size_ + 1 == tokens.size()) {
    extend(tokens);
  } else {
    rebuild(tokens);
  }
  matched_size_ = tokens.size();
}

void Repeats::extend(const Tokens& tokens) {
  const std::int32_t last = tokens.size() - 1;
  const Token newest = tokens[last];
  std::size_t kept = 0;
  for (const Match match : matches_) {
    if (tokens[match.end + 1] == newest) matches_[kept++] = {match.end + 1, match.length + 1};
  }
  matches_.resize(kept);
  const std::int32_t first_before = first_end(matched_size_);
  for_each_occurrence(tokens, [&](std::int32_t end) {
    const bool was_extended =
        end > first_before && tokens[end - gram_length_] == tokens[last - gram_length_];
    if (!was_extended) push_tightly(matches_, {end, gram_length_});
  });
}

// The Z algorithm, run backwards and only where the last gram occurs. Inside the match that reaches
// furthest back, occurrences mirror those at the end of the history one for one, so their lengths
// need no comparing up to that match's start.
void Repeats::rebuild(const Tokens& tokens) {
  const std::int32_t last = tokens.size() - 1;
  const std::int32_t window_start = std::max(0, tokens.size() - window_);
  std::int32_t reach = last + 1;  // The first position of that match.
  std::size_t mirror = 0;
  matches_.clear();
  for_each_occurrence(tokens, [&](std::int32_t end) {
    const std::int32_t covered = end - reach + 1;
    std::int32_t length = gram_length_;
    if (covered >= gram_length_) length = std::min(covered, matches_[mirror++].length);
    if (length >= covered) {
      while (end - length >= window_start && tokens[end - length] == tokens[last - length]) {
        ++length;
      }
      reach = end - length + 1;
      mirror = 0;
    }
    push_tightly(matches_, {end, length});
  });
}

std::int64_t Repeats::expected_work(const Tokens& tokens) const {
  auto work = static_cast<std::int64_t>(matches_.size());
  const std::int32_t last = tokens.size() - 1;
  const std::int32_t first = first_end(tokens.size());
  if (last <= first) return work;
  // The span of a chain's first few links gives its density over the rest.
  constexpr std::int32_t probes = 8;
  for (const GramChains* chains : {&output_chains_, prompt_chains_.get()}) {
    const std::int32_t head = chains->head(tokens, last);
    std::int32_t end = head;
    std::int64_t links = 0;
    for (; end >= first && links < probes; ++links) end = chains->previous(end);
    work += links;
    if (end >= first) work += links * (end - std::max(first, chains->first())) / (head - end);
  }
  return work;
}

std::size_t Repeats::memory_bytes() const {
  return sizeof(GramChains) + prompt_chains_->memory_bytes() + output_chains_.memory_bytes() +
         heap_bytes(matches_);
}

}  // namespace tombola::kernels
