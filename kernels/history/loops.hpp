#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/history/tokens.hpp"
#include "kernels/history/work_meter.hpp"

namespace tombola::kernels {

/// A stretch of the history in which every token equals the one `period` before it. It cannot be
/// made longer at either end.
struct Loop {
  std::int32_t first = 0;
  std::int32_t last = 0;
  std::int32_t period = 0;

  std::int32_t length() const { return last - first + 1; }

  /// The latest position that has a twin one period on, with the same token after it.
  std::int32_t last_with_twin() const { return last - period - 1; }
};

/// Remembers the long loops that have been found in a history, so that each is read only once.
class Loops {
 public:
  /// In descending order of `last_with_twin`.
  std::span<const Loop> known() const { return loops_; }

  /// Lengthens the loops that the new tokens continue.
  void grow(const Tokens& tokens, WorkMeter& work);

  /// Forgets the positions from `size` on.
  void truncate(std::int32_t size);

  /// The loop of this period that ends at or after `position` + `period`, if it is long and new.
  std::optional<Loop> discover(const Tokens& tokens, std::int32_t position, std::int32_t period,
                               WorkMeter& work) const;

  /// When there are too many, the shortest is forgotten.
  void remember(const Loop& loop);

  /// How many tokens up to `end` equal the last ones of the history, given that `length` do. It
  /// need not count those before `floor`.
  std::int32_t match_length(const Tokens& tokens, std::int32_t end, std::int32_t length,
                            std::int32_t floor, WorkMeter& work) const;

  std::size_t memory_bytes() const { return heap_bytes(loops_); }

 private:
  std::int32_t shared_loop_length(std::int32_t left, std::int32_t right,
                                  std::int32_t matched) const;
  void sort();

  std::vector<Loop> loops_;
  std::int32_t size_ = 0;  ///< Of the history when the loops last grew.
};

}  // namespace tombola::kernels
