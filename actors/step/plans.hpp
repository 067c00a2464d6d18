#pragma once

#include "actors/step/dispatcher.hpp"

namespace tombola::actors {

/// How a sequence's plan stands when its row comes.
enum class PlanState : std::uint8_t {
  done,
  cheap,  ///< Not made yet, but the draw can make it sooner than an actor could be woken.
  late,   ///< The row would have to wait for an actor or a processor.
};

/// Decides where each plan is made, and whether it is late. It is used on the loop's thread.
class Plans {
 public:
  explicit Plans(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  PlanState state_of(const Slot& slot) const noexcept;

  /// Notes that a sequence, which is at home and has no row, has changed.
  void want(Slot& slot) noexcept;

  /// Makes the wanted plans here if they are cheap, or else sends them to the samplers.
  void start() noexcept;

  /// Whether the sequence is at home, with the masks that its row needs of its processor. Those
  /// that are missing are sent for.
  bool seek_masks(Slot& slot) noexcept;

 private:
  Dispatcher& dispatcher_;
  SlotList wanted_;
};

}  // namespace tombola::actors
