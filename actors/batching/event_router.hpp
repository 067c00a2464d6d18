#pragma once

#include <cstdint>
#include <span>

#include "actors/batching/request_table.hpp"
#include "actors/step/step_loop.hpp"

namespace tombola::actors {

/// Where a forward actor's events go.
class EventSink {
 public:
  virtual ~EventSink() = default;

  /// How many more events without a finish it can take. A final event always fits.
  virtual std::int64_t room() const = 0;

  /// False if there was no memory for it. A final event always arrives.
  virtual bool push(const Event& event) noexcept = 0;

  /// Tells the reader of all that was pushed.
  virtual void flush() = 0;
};

/// Takes a generator's sequences from their admission to their one final event: it notes each token
/// for the model's next pass, passes it to the reader, and closes the sequence at its end.
class EventRouter {
 public:
  EventRouter(StepLoop& steps, RequestTable& requests, EventSink& sink)
      : steps_(steps), requests_(requests), sink_(sink) {}

  /// Opens and queues the request's sequences, or ends them with the reason why it cannot.
  void admit(Submission& submission, bool awaits_admission) noexcept;

  void route(std::span<const Event> events);

  /// Ends the sequence, or its whole beam search, unless it has ended. The caller flushes the sink.
  void fail(SequenceId sequence, const Status& status) noexcept;

  void end_all(const Status& status) noexcept;

 private:
  void adopt_parent(Slot& beam, const Event& event);
  void finish(Slot& slot, const Event& event) noexcept;

  StepLoop& steps_;
  RequestTable& requests_;
  EventSink& sink_;
};

}  // namespace tombola::actors
