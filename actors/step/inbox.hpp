#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "actors/messages.hpp"
#include "actors/system/wakeup.hpp"

namespace tombola::actors {

/// Where the replies to one loop arrive. It is a lock-free queue and not a CAF mailbox, because a
/// host's loop is no actor, and because a reply must get through when memory has run out.
class Inbox {
 public:
  explicit Inbox(Tracer& tracer);
  ~Inbox();

  /// The loop's thread. Makes room for a reply from each of that many sequences.
  void make_room(std::size_t sequences);

  /// Any thread. The sender must not touch the sequence afterwards.
  void send(Reply reply) noexcept;

  /// The loop's thread.
  std::optional<Reply> take() noexcept;

  /// Raised after each reply.
  Wakeup& wakeup() { return wakeup_; }

 private:
  struct Queue;

  std::unique_ptr<Queue> queue_;
  std::size_t room_ = 0;
  Tracer& tracer_;
  Wakeup wakeup_;
};

}  // namespace tombola::actors
