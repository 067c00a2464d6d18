#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "actors/batching/batch_former.hpp"
#include "actors/batching/draw_starter.hpp"
#include "actors/batching/prompt_copy.hpp"
#include "actors/step/step_loop.hpp"
#include "tombola/model.hpp"

namespace tombola::actors {

/// Where a forward loop's events go.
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

struct ForwardOptions {
  BatchLimits batch;
  std::int32_t max_context_tokens = 0;
  bool device = false;  ///< The step loop takes device logits.
};

/// A request that has passed `make_admission`, and whose prompt and beams fit the options.
struct Submission {
  Request request;
  Admission admission;
};

/// The state of the forward actor: it feeds the model, has the rows drawn and passes the tokens on.
/// One thread uses it at a time, and it waits for nothing but the model and a draw, so its owner
/// can look at its mail between any two steps.
class ForwardLoop {
 public:
  /// The executor, the model and the sink must outlive it.
  ForwardLoop(Executor& executor, std::unique_ptr<StepLoop> steps, Model& model, EventSink& sink,
              const ForwardOptions& options);
  ~ForwardLoop();

  void admit(Submission submission) noexcept;
  void cancel(SequenceId sequence) noexcept;

  /// Runs a pass and starts its draw, as far as it can. If it returns false, there is nothing to do
  /// until `StepLoop::wait` returns.
  bool advance() noexcept;

  /// Whether it has no sequence.
  bool idle() { return requests_.any() == nullptr; }

  /// Ends and releases every sequence.
  void end_all(const Status& status) noexcept;

  /// For waiting, waking and the vocabulary.
  StepLoop& steps() { return *steps_; }
  Tracer& tracer() { return executor_.tracer(); }

 private:
  /// A request that the model is being fed, and that the step loop has yet to hear of.
  struct Unopened {
    Submission submission;
    std::shared_ptr<PromptCopy> prompt;
  };

  std::shared_ptr<PromptCopy> enrol(Submission& submission, bool hold_first_row);
  void open(Submission& submission, PromptCopy& prompt);
  bool open_copied(bool wait);
  bool collect();
  bool run_pass();
  void handle(const std::vector<Event>& events);
  void adopt_parent(Member& beam, const Event& event);
  void finish(Member& member, const Event& event);
  void fail(SequenceId sequence, const Status& status);

  Executor& executor_;
  EventSink& sink_;
  ForwardOptions options_;
  std::unique_ptr<StepLoop> steps_;
  GuardedModel model_;
  RequestTable requests_;
  BatchFormer former_;
  DrawStarter starter_;
  bool wants_device_tokens_;
  std::list<Unopened> unopened_;
  std::shared_ptr<const void> copy_count_ = std::make_shared<bool>();  ///< Each copy shares it.
  std::vector<Event> events_;
};

}  // namespace tombola::actors
