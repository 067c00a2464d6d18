#include "actors/step/event_buffer.hpp"

#include <algorithm>
#include <bit>

#include "protocol/failure.hpp"

namespace tombola::actors {

Event cancelled_event() noexcept {
  return {.finish = Finish::error, .status = status_of(Code::cancelled, "the sequence was closed")};
}

void EventBuffer::make_room(std::size_t events) {
  posted_.reserve(std::bit_ceil(posted_.size() + promised_ + events));
  sampled_.reserve(std::bit_ceil(events));
  places_.reserve(std::bit_ceil(events));
}

void EventBuffer::promise(const Receipt& receipt) noexcept {
  promised_ += static_cast<std::size_t>(receipt.events);
  if (receipt.step == StepKind::sampled) ++sampled_rows_left_;
}

void EventBuffer::deliver(const Receipt& receipt, SequenceId sequence,
                          std::span<Event> events) noexcept {
  const bool posted = receipt.step != StepKind::sampled;
  for (Event& event : events) {
    event.sequence = sequence;
    if (!posted) places_.push_back({receipt.position, static_cast<std::int32_t>(sampled_.size())});
    (posted ? posted_ : sampled_).push_back(std::move(event));
  }
  promised_ -= static_cast<std::size_t>(receipt.events);
  if (!posted) --sampled_rows_left_;
}

void EventBuffer::take_posted(std::vector<Event>& events,
                              const std::function<bool(SequenceId)>& is_open) {
  events.reserve(events.size() + posted_.size());
  for (Event& event : posted_) {
    // A row that named a sequence which was closed before keeps its `not_found`.
    if (!has_closed_ || event.status.code == Code::not_found || is_open(event.sequence)) {
      events.push_back(std::move(event));
    } else if (event.last) {
      events.emplace_back(cancelled_event()).sequence = event.sequence;
    }
  }
  posted_.clear();
  has_closed_ = false;
}

void EventBuffer::take_sampled(std::vector<Event>& events) {
  events.reserve(events.size() + sampled_.size());
  std::ranges::sort(places_);
  for (const Place& place : places_) events.push_back(std::move(sampled_[place.arrival]));
  sampled_.clear();
  places_.clear();
}

}  // namespace tombola::actors
