#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/history/growth.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// Tells when the output ends in several copies of one pattern of tokens. A token costs about one
/// comparison for each size of pattern, however many copies are asked for.
class RepetitionDetector {
 public:
  explicit RepetitionDetector(const Params& params)
      : least_size_(std::max(params.repetition_min_pattern_size, 1)),
        copies_(params.repetition_min_count),
        latest_break_(params.repetition_max_pattern_size - least_size_ + 1, -1) {}

  bool ends_in_copies(std::span<const Token> output) {
    const std::int64_t end = std::ssize(output);
    std::int64_t size = least_size_;
    for (auto known = latest_break_.begin(); known != latest_break_.end() && size * copies_ <= end;
         ++known, ++size) {
      // Each token from the second copy on must equal the one a pattern before it.
      const std::int64_t second_copy = end - size * (copies_ - 1);
      if (*known >= second_copy) continue;
      std::int64_t at = end - 1;
      while (at >= second_copy && output[at] == output[at - size]) --at;
      if (at < second_copy) return true;
      *known = static_cast<std::int32_t>(at);
    }
    return false;
  }

  /// Forgets the output from position `size` on.
  void truncate(std::int32_t size) {
    for (std::int32_t& position : latest_break_) position = position < size ? position : -1;
  }

  std::size_t memory_bytes() const { return heap_bytes(latest_break_); }

 private:
  std::int32_t least_size_;
  std::int32_t copies_;
  /// For each size, a position whose token differs from the one that far before it. While the
  /// copies would have to cover that position, the size needs no look.
  std::vector<std::int32_t> latest_break_;
};

}  // namespace tombola::kernels
