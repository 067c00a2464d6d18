#pragma once

#include <atomic>
#include <cstdint>

#include "protocol/failure.hpp"

namespace tombola::kernels {

/// Counts the items that the loops over a history visit, and lets another thread stop those loops.
class WorkMeter {
 public:
  static constexpr std::int64_t items_between_checks = 4096;

  explicit WorkMeter(const std::atomic<bool>* cancelled = nullptr) : cancelled_(cancelled) {}

  /// Throws a `Failure` with `Code::cancelled` soon after the flag is set.
  void add(std::int64_t items) {
    items_ += items;
    if (items_ < next_check_) return;
    next_check_ = items_ + items_between_checks;
    check();
  }

  void check() const {
    if (cancelled_ != nullptr && cancelled_->load(std::memory_order_relaxed)) {
      throw Failure({Code::cancelled, "cancelled"});
    }
  }

  /// Calls `visit(i)` for each i from `first` up to `end`. Counting in batches keeps the loop
  /// tight.
  template <class Visit>
  void for_range(std::int32_t first, std::int32_t end, Visit visit) {
    while (first < end) {
      const auto batch = static_cast<std::int32_t>(
          end - first < items_between_checks ? end - first : items_between_checks);
      for (const std::int32_t stop = first + batch; first < stop; ++first) visit(first);
      add(batch);
    }
  }

  std::int64_t items() const { return items_; }

 private:
  const std::atomic<bool>* cancelled_;
  std::int64_t items_ = 0;
  std::int64_t next_check_ = items_between_checks;
};

}  // namespace tombola::kernels
