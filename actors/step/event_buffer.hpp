#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tombola/event.hpp"

namespace tombola::actors {

/// A row's claim on the outbox.
struct Receipt {
  static constexpr std::int32_t posted = -1;

  std::int32_t position = posted;  ///< The row's place in the step that `sample` is waiting for.
  std::int32_t events = 1;         ///< The most that it can have.
};

/// Events on their way to the host. Room is made before a step begins, so none is ever lost.
class EventBuffer {
 public:
  /// Makes room for that many more events, which are then each promised to a row.
  void make_room(std::size_t events);
  void promise(const Receipt& receipt) noexcept;

  /// Moves a row's events in, and ends its promise.
  void deliver(const Receipt& receipt, SequenceId sequence, std::span<Event> events) noexcept;

  /// The posted events of this sequence become `cancelled`, one for each row.
  void cancel(SequenceId sequence) noexcept;

  bool has_promises() const { return promised_ > 0; }
  bool has_posted() const { return !posted_.empty(); }
  std::size_t posted_count() const { return posted_.size(); }
  std::size_t sampled_rows_left() const { return sampled_rows_left_; }

  /// These append to `events`. If they throw, nothing is taken.
  void take_posted(std::vector<Event>& events);
  void take_sampled(std::vector<Event>& events);

 private:
  struct Place {
    std::int32_t position;
    std::int32_t arrival;
    auto operator<=>(const Place&) const = default;
  };

  std::vector<Event> posted_;
  std::vector<Event> sampled_;
  std::vector<Place> places_;  ///< Of `sampled_`.
  std::size_t promised_ = 0;
  std::size_t sampled_rows_left_ = 0;
};

Event cancelled_event() noexcept;

}  // namespace tombola::actors
