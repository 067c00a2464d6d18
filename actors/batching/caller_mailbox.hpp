#pragma once

#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include "actors/batching/forward_actor.hpp"

namespace tombola::actors {

/// Stands in for the forward actor where the host lends its own thread, and there may be no actor
/// system at all.
class CallerMailbox final : public ForwardMailbox {
 public:
  explicit CallerMailbox(ForwardLoop& loop) : ForwardMailbox(loop.steps()), loop_(loop) {}
  ~CallerMailbox() override { shut_down(); }

  void submit(Submission submission) override { send(std::move(submission)); }
  void cancel(SequenceId sequence) override { send(sequence); }

  /// Reads the mail, then does as `ForwardLoop::advance`.
  bool advance() {
    if (stopping()) {
      shut_down();
      return false;
    }
    std::vector<Letter> letters;
    {
      const std::lock_guard lock(mutex_);
      letters.swap(letters_);
    }
    for (Letter& letter : letters) {
      if (auto* submission = std::get_if<Submission>(&letter)) {
        loop_.admit(std::move(*submission));
      } else {
        loop_.cancel(*std::get_if<SequenceId>(&letter));
      }
    }
    const bool progressed = loop_.advance();
    const std::lock_guard lock(mutex_);
    return progressed || !letters_.empty();
  }

 private:
  using Letter = std::variant<Submission, SequenceId>;

  void shut_down() noexcept { loop_.end_all({Code::cancelled, "shut down"}); }

  void send(Letter letter) {
    {
      const std::lock_guard lock(mutex_);
      letters_.push_back(std::move(letter));
    }
    wake();
  }

  ForwardLoop& loop_;
  std::mutex mutex_;
  std::vector<Letter> letters_;
};

}  // namespace tombola::actors
