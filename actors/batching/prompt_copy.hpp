#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "actors/system/executor.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::actors {

/// The model and the step loop each need the prompt. Copying 128k tokens takes up to half a
/// millisecond, so a preprocessor is asked to do it, and the loop steps in when it has time.
class PromptCopy final : public Job {
 public:
  PromptCopy(std::shared_ptr<const std::vector<Token>> tokens, std::size_t count,
             std::shared_ptr<const void> counted)
      : tokens_(std::move(tokens)), count_(count), counted_(std::move(counted)) {}

  void prepare() noexcept override {
    try {
      make();
    } catch (const std::bad_alloc&) {
      return;  // `take` tries again, and can report it.
    }
  }

  void sample() noexcept override {}

  bool done() const { return done_.load(); }

  /// Makes the copy, or waits for it.
  std::vector<Token> take() {
    make();
    return std::move(copy_);
  }

 private:
  void make() {
    const std::lock_guard lock(mutex_);
    if (done_.load()) return;
    copy_.assign(tokens_->begin(), tokens_->begin() + static_cast<std::ptrdiff_t>(count_));
    done_.store(true);
  }

  std::shared_ptr<const std::vector<Token>> tokens_;
  std::size_t count_;
  std::shared_ptr<const void> counted_;
  std::mutex mutex_;
  std::vector<Token> copy_;
  std::atomic<bool> done_ = false;
};

}  // namespace tombola::actors
