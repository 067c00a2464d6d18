#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tombola/event.hpp"

namespace tombola::actors {

/// How the caller takes part in a step.
enum class StepKind : std::uint8_t {
  sampled,  ///< It waits for every row, and draws its share of them.
  posted,   ///< It has other things to do, and receives the events later.
  helped,   ///< It draws its share at once, but receives the events later and waits for no sampler.
};

/// Where a row's events go, and how many it can have.
struct Receipt {
  StepKind step = StepKind::posted;
  std::int32_t position = 0;  ///< The row's place in its step.
  std::int32_t events = 1;
};

/// Events on their way to the host. Room is made before a step begins, so none is ever lost.
class EventBuffer {
 public:
  /// Makes room for that many more events, which are then each promised to a row.
  void make_room(std::size_t events);
  void promise(const Receipt& receipt) noexcept;

  /// Moves a row's events in, and ends its promise.
  void deliver(const Receipt& receipt, SequenceId sequence, std::span<Event> events) noexcept;

  /// Notes that a sequence was closed. Looking for its events now would make closing a whole batch
  /// quadratic, so `take_posted` does that, once.
  void note_close() noexcept { has_closed_ = has_posted(); }

  bool has_promises() const { return promised_ > 0; }
  bool has_posted() const { return !posted_.empty(); }
  std::size_t posted_count() const { return posted_.size(); }
  std::size_t sampled_rows_left() const { return sampled_rows_left_; }

  /// These append to `events`. If they throw, nothing is taken. The posted events of a sequence
  /// that is no longer open become `cancelled`, one for each row.
  void take_posted(std::vector<Event>& events, const std::function<bool(SequenceId)>& is_open);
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
  bool has_closed_ = false;
};

Event cancelled_event() noexcept;

}  // namespace tombola::actors
