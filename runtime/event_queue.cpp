#include "runtime/event_queue.hpp"

#include <string>
#include <utility>

namespace tombola {

EventQueue::EventQueue(std::int32_t max_sequences, std::int32_t max_unread_events)
    : max_sequences_(max_sequences),
      max_unread_events_(max_unread_events),
      queue_(static_cast<std::size_t>(max_sequences) + max_unread_events) {
  cancelled_.reserve(max_sequences);
}

// Boost's destructor would copy the unread events, and end the process if it had no memory to.
EventQueue::~EventQueue() {
  while (queue_.pop()) continue;
}

Status EventQueue::reserve(std::span<const SequenceId> sequences) {
  const std::lock_guard lock(mutex_);
  if (std::ssize(cancelled_) + std::ssize(sequences) > max_sequences_) {
    return {Code::busy, "max_sequences: " + std::to_string(cancelled_.size()) + " of " +
                            std::to_string(max_sequences_) + " are running or unread"};
  }
  for (const SequenceId sequence : sequences) cancelled_.emplace(sequence, false);
  return {};
}

void EventQueue::unreserve(std::span<const SequenceId> sequences) {
  const std::lock_guard lock(mutex_);
  for (const SequenceId sequence : sequences) cancelled_.erase(sequence);
}

Result<bool> EventQueue::note_cancel(SequenceId sequence) {
  const std::lock_guard lock(mutex_);
  const auto found = cancelled_.find(sequence);
  if (found == cancelled_.end()) return Status{Code::not_found, "sequence: unknown, or ended"};
  return !std::exchange(found->second, true);
}

void EventQueue::forget_cancel(SequenceId sequence) {
  const std::lock_guard lock(mutex_);
  if (const auto found = cancelled_.find(sequence); found != cancelled_.end()) {
    found->second = false;
  }
}

bool EventQueue::push(const Event& event) noexcept {
  if (event.finish == Finish::none) unread_tokens_.fetch_add(1);
  try {
    queue_.push(event);
  } catch (const std::bad_alloc&) {
    // A lost token ends its sequence, but the end itself must arrive: without what needs memory.
    if (event.finish == Finish::none) {
      unread_tokens_.fetch_sub(1);
      return false;
    }
    queue_.push({.sequence = event.sequence,
                 .finish = Finish::error,
                 .status = {Code::internal_error, "out of memory"}});
  }
  unannounced_ = true;
  return true;
}

void EventQueue::flush() {
  if (std::exchange(unannounced_, false)) wakeup_.raise();
}

void EventQueue::take(std::vector<Event>& events) {
  wakeup_.lower();
  std::int64_t tokens = 0;
  std::size_t count = queue_.read_available();
  try {
    events.reserve(events.size() + count);
  } catch (const std::bad_alloc&) {
    count = events.capacity() - events.size();
    wakeup_.raise();
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Event& event = events.emplace_back(std::move(queue_.front()));
    queue_.pop();
    if (event.finish == Finish::none) {
      ++tokens;
    } else {
      unreserve({&event.sequence, 1});
    }
  }
  unread_tokens_.fetch_sub(tokens);
}

}  // namespace tombola
