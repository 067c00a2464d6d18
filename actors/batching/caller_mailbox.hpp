#pragma once

#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include "actors/forward.hpp"

namespace tombola::actors {

/// A forward actor's mailbox for a host that lends its own thread, where there may be no actor
/// system at all.
class CallerMailbox final : public ForwardMailbox {
 public:
  explicit CallerMailbox(ForwardActor& actor) : actor_(actor) {}
  ~CallerMailbox() override { shut_down(); }

  void send(Submit message) override { add(std::move(message)); }
  void send(Cancel message) override { add(message); }

  /// Hands the actor the messages that are waiting.
  void deliver() {
    std::vector<Message> messages;
    {
      const std::lock_guard lock(mutex_);
      messages.swap(messages_);
    }
    for (const Message& message : messages) {
      if (const auto* submit = std::get_if<Submit>(&message)) actor_.on_submit(*submit);
      if (const auto* cancel = std::get_if<Cancel>(&message)) actor_.on_cancel(*cancel);
    }
  }

  /// Delivers the mail, then does as `ForwardActor::run_step`.
  bool run_step() {
    if (actor_.stopping()) {
      shut_down();
      return false;
    }
    deliver();
    const bool progressed = actor_.run_step();
    const std::lock_guard lock(mutex_);
    return progressed || !messages_.empty();
  }

 private:
  using Message = std::variant<Submit, Cancel>;

  void shut_down() noexcept { actor_.end_all({Code::cancelled, "shut down"}); }

  void add(Message message) {
    {
      const std::lock_guard lock(mutex_);
      messages_.push_back(std::move(message));
    }
    actor_.steps().wake();
  }

  ForwardActor& actor_;
  std::mutex mutex_;
  std::vector<Message> messages_;
};

}  // namespace tombola::actors
