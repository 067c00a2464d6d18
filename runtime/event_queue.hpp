#pragma once

#include <atomic>
#include <boost/lockfree/spsc_queue.hpp>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/batching/event_router.hpp"
#include "actors/system/wakeup.hpp"

namespace tombola {

/// A generator's events on their way to the host, and the sequences whose last one it has not read.
/// A place in the queue is kept for each of those, which bounds the queue and all that feeds it.
class EventQueue final : public actors::EventSink {
 public:
  EventQueue(std::int32_t max_sequences, std::int32_t max_unread_events);
  ~EventQueue() override;

  /// Any thread. `reserve` takes all or none.
  Status reserve(std::span<const SequenceId> sequences);
  void unreserve(std::span<const SequenceId> sequences);

  /// Any thread. Whether this is the first cancel of a sequence: the others need not be sent.
  Result<bool> note_cancel(SequenceId sequence);
  void forget_cancel(SequenceId sequence);

  /// The forward loop's thread.
  std::int64_t room() const override { return max_unread_events_ - unread_tokens_.load(); }
  bool push(const Event& event) noexcept override;
  void flush() override;

  /// The reader's thread. Appends the events that are waiting, or as many as there is memory for.
  void take(std::vector<Event>& events);
  actors::Wakeup& wakeup() { return wakeup_; }

 private:
  std::int32_t max_sequences_;
  std::int32_t max_unread_events_;
  boost::lockfree::spsc_queue<Event> queue_;
  std::atomic<std::int64_t> unread_tokens_ = 0;  ///< Events in the queue that are not final.
  bool unannounced_ = false;
  actors::Wakeup wakeup_;

  std::mutex mutex_;
  /// The ids that the host may still cancel, and whether it has. Their slots are on another thread.
  std::unordered_map<SequenceId, bool> cancelled_;
};

}  // namespace tombola
