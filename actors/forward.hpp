#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "actors/batching/batch_former.hpp"
#include "actors/batching/draw_starter.hpp"
#include "actors/batching/event_router.hpp"
#include "actors/messages.hpp"
#include "actors/step/step_loop.hpp"
#include "tombola/model.hpp"

namespace tombola::actors {

struct ForwardOptions {
  BatchLimits batch;
  bool device = false;  ///< The step loop takes device logits.
};

/// The forward actor, which is a generator's decode loop. It feeds the model, has the rows drawn,
/// and passes the tokens on. No handler waits for anything but the model's own pass: with nothing
/// to do it returns to CAF, and the next reply to its inbox sends it a `Resume`.
class ForwardActor {
 public:
  /// What is to follow a `Resume`.
  enum class Next : std::uint8_t {
    resume,  ///< Send another, behind any other mail.
    idle,    ///< Nothing. The step loop's wake-up is armed, and its listener will send one.
    stop,    ///< Every sequence has ended, for good.
  };

  /// The executor, the model and the sink must outlive it.
  ForwardActor(Executor& executor, std::unique_ptr<StepLoop> steps, Model& model, EventSink& sink,
               const ForwardOptions& options);
  ~ForwardActor();

  /// Opens the request's sequences, and queues them for the model.
  void on_submit(const Submit& message) noexcept;

  /// Ends a sequence with `cancelled`.
  void on_cancel(const Cancel& message) noexcept;

  /// Passes on the tokens that have come, then runs a pass and starts its draw, as far as it can.
  Next on_resume() noexcept;

  /// For a host that lends its own thread in place of the actor's: does as `on_resume`, and waits
  /// for the draw that it starts. If it returns false, nothing is to be done until `StepLoop::wait`
  /// returns.
  bool run_step() noexcept;

  /// One turn of either of those, with no wait. Returns whether it got anything done.
  bool advance() noexcept;

  /// Makes the next turn end every sequence. Safe on any thread. It is no message, so that it
  /// passes all that are queued.
  void stop() noexcept;
  bool stopping() const noexcept { return stopping_.load(); }
  void end_all(const Status& status) noexcept { router_.end_all(status); }

  bool has_sequences() const { return !requests_.empty(); }
  StepLoop& steps() { return *steps_; }
  Tracer& tracer() { return executor_.tracer(); }

 private:
  bool collect();
  bool run_pass();

  Executor& executor_;
  EventSink& sink_;
  ForwardOptions options_;
  std::unique_ptr<StepLoop> steps_;
  GuardedModel model_;
  RequestTable requests_;
  BatchFormer former_;
  DrawStarter starter_;
  EventRouter router_;
  std::vector<Event> events_;
  bool wants_device_tokens_;
  bool paused_ = false;  ///< The last turn got nothing done.
  std::atomic<bool> stopping_ = false;
};

/// Carries `Submit` and `Cancel` from any thread to a forward actor, in order. Its destructor waits
/// for the pass in progress and ends every sequence.
class ForwardMailbox {
 public:
  virtual ~ForwardMailbox() = default;

  /// If these throw, the message was not sent.
  virtual void send(Submit message) = 0;
  virtual void send(Cancel message) = 0;
};

/// Runs the actor, which must outlive the mailbox, on a thread of its own.
std::unique_ptr<ForwardMailbox> spawn_forward_actor(ForwardActor& state);

}  // namespace tombola::actors
