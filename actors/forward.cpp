#include "actors/forward.hpp"

#include <optional>
#include <thread>
#include <utility>

#include "actors/system/actor_threads.hpp"
#include "actors/system/caf_types.hpp"
#include "actors/system/callback_scope.hpp"
#include "protocol/failure.hpp"

namespace tombola::actors {

ForwardActor::ForwardActor(Executor& executor, std::unique_ptr<StepLoop> steps, Model& model,
                           EventSink& sink, const ForwardOptions& options)
    : executor_(executor),
      sink_(sink),
      options_(options),
      steps_(std::move(steps)),
      model_(model, executor),
      requests_(model_),
      former_(requests_, *steps_, options.batch),
      starter_(*steps_, {.max_rows = options.batch.sequences,
                         .has_workers = executor.workers() > 0,
                         .overlap = options.batch.halves}),
      router_(*steps_, requests_, sink),
      wants_device_tokens_(options.device) {
  events_.reserve(options.batch.sequences);
}

// The step loop goes first: it may still be reading the starter's copies of rows.
ForwardActor::~ForwardActor() { steps_.reset(); }

void ForwardActor::on_submit(const Submit& message) noexcept {
  const Span span(tracer(), {"Submit"}, message.flow);
  // A row that reached a device before its admission would hold up the launch or need a copy.
  if (!stopping()) router_.admit(*message.submission, options_.device && executor_.workers() > 0);
  steps_->wake();
}

void ForwardActor::on_cancel(const Cancel& message) noexcept {
  const Span span(tracer(), {"Cancel"}, message.flow);
  router_.fail(message.sequence, {Code::cancelled, "cancelled"});
  sink_.flush();
  steps_->wake();
}

ForwardActor::Next ForwardActor::on_resume() noexcept {
  if (stopping()) {
    end_all({Code::cancelled, "shut down"});
    return Next::stop;
  }
  // After a turn that got nothing done, the next one waits for a reason: a plan, or any news.
  if (paused_ && starter_.awaits_plans()) {
    std::this_thread::yield();  // The sampler that makes the plan may need this core.
    if (!starter_.can_start()) return Next::resume;
  } else if (paused_) {
    const Pause pause = steps_->pause();
    if (pause == Pause::sleep && steps_->wakeup().arm()) return Next::idle;
    if (pause != Pause::none) return Next::resume;
  }
  paused_ = !advance();
  return Next::resume;
}

bool ForwardActor::run_step() noexcept {
  constexpr std::chrono::microseconds between_looks_at_plans{20};
  const bool progressed = advance();
  while (starter_.awaits_plans() || starter_.holds_up_the_model()) {
    if (advance()) continue;
    steps_->wait(starter_.awaits_plans() ? between_looks_at_plans : std::chrono::hours(1));
  }
  return progressed;
}

bool ForwardActor::advance() noexcept {
  try {
    const bool may_run_pass = !starter_.holds_rows() && !starter_.holds_up_the_model();
    bool progressed = collect();
    if (may_run_pass && run_pass()) {
      progressed = true;
      collect();
    }
    if (starter_.can_start()) {
      starter_.start(events_);
      router_.route(events_);
      if (starter_.holds_up_the_model()) collect();
      progressed = true;
    }
    return progressed;
  } catch (const std::exception& bug) {
    // What can fail is caught where it touches the fewest sequences.
    end_all(status_of(Code::internal_error, bug.what()));
    return true;
  }
}

void ForwardActor::stop() noexcept {
  stopping_.store(true);
  steps_->wake();
}

/// Passes on the tokens that have come back, and says whether there were any.
bool ForwardActor::collect() {
  steps_->receive(events_);
  for (const Event& event : events_) starter_.note_event(event.sequence);
  router_.route(events_);
  return !events_.empty();
}

/// Forms a batch and runs the model on it. False if there was nothing to feed or to end.
bool ForwardActor::run_pass() {
  const FormedBatch& batch = former_.form(sink_.room());
  for (const Casualty& casualty : batch.casualties)
    router_.fail(casualty.sequence, casualty.status);
  if (!batch.casualties.empty()) sink_.flush();
  if (batch.chunks.empty()) return !batch.casualties.empty();

  if (std::exchange(wants_device_tokens_, false)) {
    starter_.run_ahead_through(model_.device_tokens(options_.batch.sequences));
  }
  starter_.pass_begins();
  const Result<Logits> logits = model_.forward({batch.chunks});
  const Status status = logits.ok() ? guarded([&] { return starter_.hold(*logits, batch.rows); })
                                    : copy_of(logits.status());
  if (!logits.ok() || !status.ok()) {
    starter_.hold_nothing();
    for (const SequenceId sequence : batch.sequences) router_.fail(sequence, status);
    sink_.flush();
  }
  return true;
}

namespace {

/// The forward actor in CAF. At any time one `Resume` is on its way, or the wake-up is armed.
class CafMailbox final : public ForwardMailbox {
 public:
  explicit CafMailbox(ForwardActor& state)
      : state_(state), actor_(thread_.system()->spawn(make_behavior, std::ref(*this))) {
    state_.steps().wakeup().set_listener([this] { resume(); });
    resume();
  }

  ~CafMailbox() override {
    state_.stop();
    stopped_.wait(false);
    state_.steps().wakeup().await_listener();
  }

  void send(Submit message) override { tell(actor_, std::move(message)); }
  void send(Cancel message) override { tell(actor_, message); }

 private:
  using Handle = ActorOf<Submit, Cancel, Resume>;

  static Handle::behavior_type make_behavior(std::reference_wrapper<CafMailbox> mailbox) {
    CafMailbox* self = &mailbox.get();
    return {
        [self](const Submit& message) { self->handle([&] { self->state_.on_submit(message); }); },
        [self](const Cancel& message) { self->handle([&] { self->state_.on_cancel(message); }); },
        [self](const Resume&) { self->handle([&] { self->go_on(self->state_.on_resume()); }); },
    };
  }

  template <class Handler>
  void handle(Handler handler) {
    const CallbackScope scope(&state_);
    enter_track(track_);
    gentle_.reset();
    handler();
  }

  void go_on(ForwardActor::Next next) {
    if (next == ForwardActor::Next::resume) return resume();
    if (next == ForwardActor::Next::stop) {
      stopped_.store(true);
      return stopped_.notify_one();
    }
    // With no core to spare, `submit` would otherwise lose its own to the pass that it starts.
    if (!state_.has_sequences()) gentle_.emplace();
  }

  void resume() {
    until_there_is_memory([this] { tell(actor_, Resume{}); });
  }

  static inline std::atomic<std::int32_t> actors_begun = 0;

  ForwardActor& state_;
  Track track_{Track::Kind::forward, actors_begun++};
  std::optional<GentleWaking> gentle_;
  std::atomic<bool> stopped_ = false;
  ActorThreads thread_{{.name = "tombola-forward"}};
  Handle actor_;
};

}  // namespace

std::unique_ptr<ForwardMailbox> spawn_forward_actor(ForwardActor& state) {
  return std::make_unique<CafMailbox>(state);
}

}  // namespace tombola::actors
