#pragma once

#include <atomic>
#include <memory>

#include "actors/batching/forward_loop.hpp"

namespace tombola::actors {

/// Carries submissions and cancels from any thread to the one that runs a forward loop, in order.
/// Its destructor waits for the pass in progress and ends every sequence.
class ForwardMailbox {
 public:
  explicit ForwardMailbox(StepLoop& steps) : steps_(steps) {}
  virtual ~ForwardMailbox() = default;

  virtual void submit(Submission submission) = 0;
  virtual void cancel(SequenceId sequence) = 0;

  /// The loop ends every sequence after the pass in progress. This is no message, so it needs no
  /// memory and passes all that is queued.
  void stop() noexcept {
    stopping_.store(true);
    wake();
  }
  bool stopping() const noexcept { return stopping_.load(); }

 protected:
  void wake() noexcept { steps_.wake(); }

 private:
  StepLoop& steps_;
  std::atomic<bool> stopping_ = false;
};

/// Runs the loop, which must outlive it, as an actor with a thread to itself.
std::unique_ptr<ForwardMailbox> spawn_forward_actor(ForwardLoop& loop);

}  // namespace tombola::actors
