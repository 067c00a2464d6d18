#include "kernels/history/loops.hpp"

#include <algorithm>
#include <functional>

namespace tombola::kernels {
namespace {

/// Every step looks at each known loop.
constexpr std::size_t most_loops = 64;

/// A shorter loop costs less to walk through than to remember.
constexpr std::int32_t least_repeated_tokens = 32;

std::int32_t least_length(std::int32_t period) {
  return period + std::max(least_repeated_tokens, 2 * period);
}

void lengthen(Loop& loop, const Tokens& tokens, WorkMeter& work) {
  while (loop.last + 1 < tokens.size() &&
         tokens[loop.last + 1] == tokens[loop.last + 1 - loop.period]) {
    ++loop.last;
    work.add(1);
  }
}

}  // namespace

void Loops::grow(const Tokens& tokens, WorkMeter& work) {
  for (Loop& loop : loops_) {
    if (loop.last + 1 == size_) lengthen(loop, tokens, work);
  }
  size_ = tokens.size();
  sort();
}

void Loops::truncate(std::int32_t size) {
  size_ = std::min(size_, size);
  for (Loop& loop : loops_) loop.last = std::min(loop.last, size - 1);
  std::erase_if(loops_, [](const Loop& loop) { return loop.length() < least_length(loop.period); });
}

std::optional<Loop> Loops::discover(const Tokens& tokens, std::int32_t position,
                                    std::int32_t period, WorkMeter& work) const {
  Loop loop{position + 1, position + period, period};
  const auto lengthen_back_to = [&](std::int32_t floor) {
    while (loop.first > floor && tokens[loop.first - 1] == tokens[loop.first - 1 + period]) {
      --loop.first;
      work.add(1);
    }
  };
  const std::int32_t needed_first = loop.last + 1 - least_length(period);
  if (needed_first < 0) return {};
  lengthen_back_to(needed_first);
  const auto holds_it = [&](const Loop& known) {
    return known.first <= loop.first && known.last >= loop.last && period % known.period == 0;
  };
  if (loop.first != needed_first || std::ranges::any_of(loops_, holds_it)) return {};
  lengthen_back_to(0);
  lengthen(loop, tokens, work);
  return loop;
}

void Loops::remember(const Loop& loop) {
  if (loops_.size() < most_loops) {
    loops_.push_back(loop);
  } else if (Loop& shortest = *std::ranges::min_element(loops_, {}, &Loop::length);
             shortest.length() < loop.length()) {
    shortest = loop;
  }
  sort();
}

void Loops::sort() {
  if (loops_.size() > 1) std::ranges::sort(loops_, std::greater<>(), &Loop::last_with_twin);
}

std::int32_t Loops::match_length(const Tokens& tokens, std::int32_t end, std::int32_t length,
                                 std::int32_t floor, WorkMeter& work) const {
  const std::int32_t last = tokens.size() - 1;
  std::int32_t next_jump = length + least_repeated_tokens;
  std::int32_t stride = least_repeated_tokens;
  while (end - length >= floor && tokens[end - length] == tokens[last - length]) {
    work.add(1);
    if (++length < next_jump) continue;
    const std::int32_t jump = shared_loop_length(end - length + 1, last - length + 1, length);
    length += jump;
    stride = jump != 0 ? least_repeated_tokens : 2 * stride;
    next_jump = length + stride;
  }
  return length;
}

/// The `matched` tokens from `left` on equal those from `right` on. If a whole period of them lies
/// within a loop on each side, the tokens before them are equal too, until one of the loops begins.
std::int32_t Loops::shared_loop_length(std::int32_t left, std::int32_t right,
                                       std::int32_t matched) const {
  const auto holds_period = [matched](const Loop& loop, std::int32_t from) {
    return loop.period <= matched && loop.first <= from && from + loop.period - 1 <= loop.last;
  };
  std::int32_t longest = 0;
  for (const Loop& on_right : loops_) {
    if (!holds_period(on_right, right)) continue;
    for (const Loop& on_left : loops_) {
      if (on_left.period != on_right.period || !holds_period(on_left, left)) continue;
      longest = std::max(longest, std::min(left - on_left.first, right - on_right.first));
    }
  }
  return longest;
}

}  // namespace tombola::kernels
