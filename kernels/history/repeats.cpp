#include "kernels/history/repeats.hpp"

#include <algorithm>
#include <functional>

namespace tombola::kernels {
namespace {

/// Longer grams cost more to hash and compare, and their chains are hardly shorter.
constexpr std::int32_t longest_gram = 4;

constexpr std::size_t fetched_ahead = 16;

/// Asks for the tokens at the first few of these positions, so that their cache misses overlap.
[[gnu::always_inline]] inline void prefetch(const Tokens& tokens,
                                            std::span<const std::int32_t> in_prompt) {
  for (const std::int32_t position : in_prompt.first(std::min(in_prompt.size(), fetched_ahead))) {
    __builtin_prefetch(&tokens.prompt()[position]);
  }
}

}  // namespace

Repeats::Repeats(const Tokens& tokens, std::int32_t shortest, std::int32_t window)
    : gram_length_(std::min(shortest, longest_gram)),
      window_(window),
      prompt_index_(std::make_shared<const GramIndex>(tokens.prompt(), gram_length_,
                                                      first_end(tokens.prompt_size()))),
      output_chains_(gram_length_, std::max(tokens.prompt_size(), gram_length_ - 1)) {}

void Repeats::add(const Tokens& tokens, std::int32_t position) {
  if (position >= output_chains_.first()) output_chains_.push(tokens);
}

void Repeats::remove(const Tokens& tokens, std::int32_t position) {
  if (position >= output_chains_.first()) output_chains_.pop(tokens);
  matched_size_ = -1;
  period_ = 0;
}

std::int32_t Repeats::first_end(std::int32_t size) const {
  return std::max(0, size - window_) + gram_length_ - 1;
}

Repeats::Positions Repeats::prompt_candidates(const Tokens& tokens) const {
  const std::int32_t first = first_end(tokens.size());
  if (tokens.size() - 1 <= first) return {};
  const Positions all = prompt_index_->candidates(tokens);
  if (all.empty() || all.back() >= first) return all;
  return {all.begin(), std::ranges::upper_bound(all, first, std::greater<>())};
}

inline std::int32_t Repeats::occurrence_before(const Tokens& tokens, std::int32_t end,
                                               Positions& in_prompt) const {
  const std::int32_t last = tokens.size() - 1;
  const auto occurs_at = [&](std::int32_t position) {
    std::int32_t back = 0;
    while (back < gram_length_ && tokens[position - back] == tokens[last - back]) ++back;
    return back == gram_length_;
  };
  if (end >= output_chains_.first()) {
    const std::int32_t first = first_end(tokens.size());
    for (auto at = output_chains_.previous(end); at >= first; at = output_chains_.previous(at)) {
      if (occurs_at(at)) return at;
    }
  }
  if (!in_prompt.empty() && in_prompt.front() >= end) {
    in_prompt = {std::ranges::upper_bound(in_prompt, end, std::greater<>()), in_prompt.end()};
  }
  while (!in_prompt.empty()) {
    if (in_prompt.size() > fetched_ahead) prefetch(tokens, in_prompt.subspan(fetched_ahead, 1));
    const std::int32_t at = in_prompt.front();
    in_prompt = in_prompt.subspan(1);
    if (occurs_at(at)) return at;
  }
  return GramChains::none;
}

std::int32_t Repeats::skip_loop(const Tokens& tokens, Match latest) {
  const std::int32_t period = tokens.size() - 1 - latest.end;
  const std::int32_t reach =
      std::min(latest.length - gram_length_, latest.end - first_end(tokens.size()));
  period_ = reach >= period ? period : 0;
  return latest.end - reach / period * period;
}

void Repeats::update(const Tokens& tokens) {
  if (matched_size_ == tokens.size()) return;
  period_ = 0;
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
  Positions in_prompt = prompt_candidates(tokens);
  prefetch(tokens, in_prompt);
  std::int32_t end = occurrence_before(tokens, last, in_prompt);
  Match latest{end, gram_length_};
  std::size_t kept = 0;
  for (const Match match : matches_) {
    if (tokens[match.end + 1] != newest) continue;
    matches_[kept++] = {match.end + 1, match.length + 1};
    if (match.end + 1 == latest.end) latest.length = match.length + 1;
  }
  matches_.resize(kept);
  const std::int32_t first_before = first_end(matched_size_);
  for (; end >= 0; end = occurrence_before(tokens, end, in_prompt)) {
    const bool was_extended =
        end > first_before && tokens[end - gram_length_] == tokens[last - gram_length_];
    if (!was_extended) push_tightly(matches_, {end, gram_length_});
    if (end == latest.end) end = skip_loop(tokens, latest);
  }
}

// The Z algorithm, run backwards and only where the last gram occurs. Inside the match that reaches
// furthest back, occurrences mirror those at the end of the history one for one, so their lengths
// need no comparing up to that match's start.
void Repeats::rebuild(const Tokens& tokens) {
  const std::int32_t last = tokens.size() - 1;
  const std::int32_t window_start = std::max(0, tokens.size() - window_);
  std::int32_t reach = last + 1;  // The first position of that match.
  std::int32_t mirror = 0;
  std::int32_t skipped = 0;
  const auto length_of = [&](std::int32_t occurrence) {
    return occurrence <= skipped ? matches_.front().length - occurrence * period_
                                 : matches_[occurrence - skipped].length;
  };
  matches_.clear();
  Positions in_prompt = prompt_candidates(tokens);
  prefetch(tokens, in_prompt);
  for (auto end = occurrence_before(tokens, last, in_prompt); end >= 0;
       end = occurrence_before(tokens, end, in_prompt)) {
    const std::int32_t covered = end - reach + 1;
    std::int32_t length = gram_length_;
    if (covered >= gram_length_) length = std::min(covered, length_of(mirror++));
    if (length >= covered) {
      while (end - length >= window_start && tokens[end - length] == tokens[last - length]) {
        ++length;
      }
      reach = end - length + 1;
      mirror = 0;
    }
    push_tightly(matches_, {end, length});
    if (matches_.size() > 1) continue;
    end = skip_loop(tokens, matches_.front());
    skipped = (matches_.front().end - end) / (last - matches_.front().end);
  }
}

std::int64_t Repeats::expected_work(const Tokens& tokens) const {
  auto work = static_cast<std::int64_t>(matches_.size());
  const std::int32_t last = tokens.size() - 1;
  const std::int32_t first = first_end(tokens.size());
  if (last <= first) return work;
  const bool loops_on =
      period_ != 0 && matched_size_ == last && tokens[last] == tokens[last - period_];
  if (loops_on) return 2 * work;
  // The span of a chain's first few links gives its density over the rest.
  constexpr std::int32_t probes = 8;
  const std::int32_t head = output_chains_.head(tokens, last);
  std::int32_t end = head;
  std::int64_t links = 0;
  for (; end >= first && links < probes; ++links) end = output_chains_.previous(end);
  if (end >= first) links += links * (end - std::max(first, output_chains_.first())) / (head - end);
  return work + links + std::ssize(prompt_candidates(tokens));
}

std::size_t Repeats::memory_bytes() const {
  return sizeof(GramIndex) + prompt_index_->memory_bytes() + output_chains_.memory_bytes() +
         heap_bytes(matches_);
}

}  // namespace tombola::kernels
