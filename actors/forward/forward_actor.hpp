#pragma once

#include <memory>

#include "actors/forward/forward_loop.hpp"

namespace tombola::actors {

/// Carries submissions and cancels from any thread to the one that runs a forward loop, in order.
/// Its destructor waits for the pass in progress and ends every sequence.
class ForwardMailbox {
 public:
  virtual ~ForwardMailbox() = default;

  virtual void submit(Submission submission) = 0;
  virtual void cancel(SequenceId sequence) = 0;
};

/// Runs the loop, which must outlive it, as an actor with a thread to itself.
std::unique_ptr<ForwardMailbox> spawn_forward_actor(ForwardLoop& loop);

}  // namespace tombola::actors
