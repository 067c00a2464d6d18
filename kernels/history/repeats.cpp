#include "kernels/history/repeats.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "kernels/history/occurrences.hpp"
#include "protocol/per_thread.hpp"

namespace tombola::kernels {
namespace {

/// Longer grams cost more to hash and compare, and their chains are hardly shorter.
constexpr std::int32_t longest_gram = 4;

constexpr std::size_t matches_between_probes = 8;

/// `matches` are latest first.
const Match* match_ending_at(std::span<const Match> matches, std::int32_t end) {
  const auto found = std::ranges::lower_bound(matches, end, std::greater<>(), &Match::end);
  return found != matches.end() && found->end == end ? &*found : nullptr;
}

}  // namespace

/// One walk over the occurrences of the last gram, which lists their matches.
class Repeats::Search {
 public:
  /// `continued` are the matches that the newest token has made longer, latest first.
  Search(Repeats& repeats, const Tokens& tokens, std::span<const Match> continued, WorkMeter& work)
      : repeats_(repeats),
        tokens_(tokens),
        work_(work),
        continued_(continued),
        last_(tokens.size() - 1),
        window_start_(std::max(0, tokens.size() - repeats.window_)),
        occurrences_(tokens, repeats.gram_length_, repeats.first_end(tokens.size()),
                     *repeats.prompt_index_, repeats.output_chains_),
        furthest_{last_, 0} {}

  void run() {
    for (auto end = occurrences_.before(last_); end >= 0; end = occurrences_.before(end)) {
      work_.add(1);
      if (const Loop* loop = known_loop_around(end); loop != nullptr) {
        end = skip(*loop, end);
      } else if (const std::optional<Loop> found = probe(end)) {
        end = skip(*found, end);
        repeats_.loops_.remember(*found);
        next_loop_ = 0;
      } else {
        list(end);
      }
    }
  }

 private:
  void list(std::int32_t end) {
    const Match match{end, length_at(end)};
    if (end - match.length < furthest_.end - furthest_.length) furthest_ = match;
    push_tightly(repeats_.matches_, match);
  }

  std::int32_t length_at(std::int32_t end) {
    std::int32_t length = repeats_.gram_length_;
    if (end - length < window_start_ || tokens_[end - length] != tokens_[last_ - length]) {
      return length;
    }
    while (!continued_.empty() && continued_.front().end > end) continued_ = continued_.subspan(1);
    if (!continued_.empty() && continued_.front().end == end) return continued_.front().length;
    // As in the Z algorithm: within the match that reaches furthest back, the text mirrors the end
    // of the history, whose matches are known.
    if (const std::int32_t covered = end - (furthest_.end - furthest_.length); covered > length) {
      const Match* mirror = match_ending_at(repeats_.matches_, last_ - (furthest_.end - end));
      if (mirror != nullptr && mirror->length < covered) return mirror->length;
      if (mirror != nullptr) length = covered;
    }
    return repeats_.loops_.match_length(tokens_, end, length, window_start_, work_);
  }

  /// The first position at which both a period and a gram lie within the loop.
  std::int32_t first_skipped(const Loop& loop) const {
    return loop.first + std::max(loop.period, repeats_.gram_length_) - 1;
  }

  bool may_skip(const Loop& loop, std::int32_t end) const {
    return end >= first_skipped(loop) && end <= loop.last_with_twin();
  }

  const Loop* known_loop_around(std::int32_t end) {
    const std::span<const Loop> loops = repeats_.loops_.known();
    while (next_loop_ < loops.size() && loops[next_loop_].last_with_twin() >= end) {
      if (const Loop& loop = loops[next_loop_++]; may_skip(loop, end)) return &loop;
    }
    return nullptr;
  }

  /// Now and then, tries the distances to the latest few matches as the period of a loop. A period
  /// may hold the gram many times, so ever more distances are tried, ever more rarely.
  std::optional<Loop> probe(std::int32_t end) const {
    const std::vector<Match>& matches = repeats_.matches_;
    const std::size_t count = matches.size();
    if (count == 0 || count % matches_between_probes != 0) return {};
    const std::size_t tries = std::has_single_bit(count) ? count / 4 : 2;
    // Distances that fail only after many tokens must not make the walk quadratic.
    const std::int64_t limit = work_.items() + std::int64_t{8} * (matches[count - tries].end - end);
    for (std::size_t back = 1; back <= tries && work_.items() <= limit; ++back) {
      const std::int32_t period = matches[count - back].end - end;
      const std::optional<Loop> loop = repeats_.loops_.discover(tokens_, end, period, work_);
      if (loop && may_skip(*loop, end)) return loop;
    }
    return {};
  }

  /// Passes over the loop's occurrences from `end` back, and returns the earliest. Only one of them
  /// can be longer than its twin a period later, by reaching out of the loop: the one that is as
  /// far into the loop as the end of the history is into a loop of the same period.
  std::int32_t skip(const Loop& loop, std::int32_t end) {
    repeats_.skipped_loop_ = true;
    const std::int32_t earliest = end - (end - first_skipped(loop)) / loop.period * loop.period;
    const Match* listed = match_ending_at(repeats_.matches_, last_ - loop.period);
    const std::int32_t repeated =
        listed != nullptr
            ? listed->length
            : repeats_.loops_.match_length(tokens_, last_ - loop.period, 0, window_start_, work_);
    const std::int32_t aligned = loop.first + loop.period + repeated - 1;
    if (aligned >= std::max(earliest, repeats_.first_end(tokens_.size())) && aligned <= end &&
        occurrences_.occurs_at(aligned)) {
      list(aligned);
    }
    return earliest;
  }

  Repeats& repeats_;
  const Tokens& tokens_;
  WorkMeter& work_;
  std::span<const Match> continued_;
  std::int32_t last_;
  std::int32_t window_start_;
  Occurrences occurrences_;
  Match furthest_;
  std::size_t next_loop_ = 0;  ///< The walk has passed the known loops before this one.
};

Repeats::Repeats(const Tokens& tokens, std::int32_t shortest, std::int32_t window, WorkMeter& work)
    : gram_length_(std::min(shortest, longest_gram)),
      window_(window),
      prompt_index_(std::make_shared<const GramIndex>(tokens.prompt(), gram_length_,
                                                      first_end(tokens.prompt_size()), work)),
      output_chains_(gram_length_, std::max(tokens.prompt_size(), gram_length_ - 1)) {}

void Repeats::add(const Tokens& tokens, std::int32_t position) {
  if (position >= output_chains_.first()) output_chains_.push(tokens);
}

void Repeats::remove(const Tokens& tokens, std::int32_t position) {
  if (position >= output_chains_.first()) output_chains_.pop(tokens);
  loops_.truncate(position);
  matched_size_ = -1;
}

std::int32_t Repeats::first_end(std::int32_t size) const {
  return std::max(0, size - window_) + gram_length_ - 1;
}

void Repeats::update(const Tokens& tokens, WorkMeter& work) {
  if (matched_size_ == tokens.size()) return;
  const std::int32_t last = tokens.size() - 1;
  auto& continued = per_thread<Search, std::vector<Match>>();
  continued.clear();
  if (last >= 0 && matched_size_ == last) {
    for (const Match match : matches_) {
      if (tokens[match.end + 1] == tokens[last]) {
        continued.push_back({match.end + 1, match.length + 1});
      }
    }
  }
  matches_.clear();
  skipped_loop_ = false;
  loops_.grow(tokens, work);
  if (last > first_end(tokens.size())) Search(*this, tokens, continued, work).run();
  matched_size_ = tokens.size();
}

std::int64_t Repeats::expected_work(const Tokens& tokens) const {
  const auto work = static_cast<std::int64_t>(matches_.size());
  const std::int32_t last = tokens.size() - 1;
  const std::int32_t first = first_end(tokens.size());
  if (last <= first) return work;
  const bool loops_on = skipped_loop_ && matched_size_ == last && !matches_.empty() &&
                        tokens[last] == tokens[matches_.front().end + 1];
  if (loops_on) return 2 * work;
  // The span of a chain's first few links gives its density over the rest.
  constexpr std::int32_t probes = 8;
  const std::int32_t head = output_chains_.head(tokens, last);
  std::int32_t end = head;
  std::int64_t links = 0;
  for (; end >= first && links < probes; ++links) end = output_chains_.previous(end);
  if (end >= first) links += links * (end - std::max(first, output_chains_.first())) / (head - end);
  return work + links + std::ssize(prompt_index_->candidates(tokens, first));
}

std::size_t Repeats::memory_bytes() const {
  return sizeof(GramIndex) + prompt_index_->memory_bytes() + output_chains_.memory_bytes() +
         loops_.memory_bytes() + heap_bytes(matches_);
}

}  // namespace tombola::kernels
