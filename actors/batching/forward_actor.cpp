#include "actors/batching/forward_actor.hpp"

#include <atomic>
#include <optional>
#include <thread>
#include <utility>

#include "actors/messages.hpp"
#include "actors/system/actor_threads.hpp"
#include "actors/system/callback_scope.hpp"

namespace tombola::actors {
namespace {

using ForwardHandle = ActorOf<Submit, Cancel, Advance>;

/// Without its `Advance` the actor would sleep for ever, so it waits until there is memory for one.
void advance_again(ForwardHandle::pointer self, const ForwardMailbox& mailbox, ForwardLoop& loop) {
  while (!mailbox.stopping()) {
    try {
      return tell(caf::actor_cast<ForwardHandle>(self), Advance{});
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(memory_retry_interval);
    }
  }
  loop.end_all({Code::cancelled, "shut down"});
  self->quit();
}

/// With no core to spare, `submit` would otherwise lose its own to the pass that it starts.
void await_work(ForwardLoop& loop) {
  std::optional<GentleWaking> gentle;
  if (loop.idle()) gentle.emplace();
  loop.steps().wait(std::chrono::hours(1));
}

/// It keeps one `Advance` in its own mailbox, so other mail is read between any two steps. It idles
/// in the step loop, where tokens and plans arrive, and whoever sends it mail wakes it there.
ForwardHandle::behavior_type forward_behavior(ForwardHandle::pointer self,
                                              const ForwardMailbox* mailbox, ForwardLoop* loop) {
  static std::atomic<std::int32_t> actors_begun = 0;
  const Track track{Track::Kind::forward, actors_begun++};
  return {
      [mailbox, loop](const Submit& message) {
        const CallbackScope scope(loop);
        const Span span(loop->tracer(), {"submit"}, message.flow);
        if (!mailbox->stopping()) loop->admit(std::move(*message.submission));
      },
      [loop](const Cancel& message) {
        const CallbackScope scope(loop);
        const Span span(loop->tracer(), {"cancel"}, message.flow);
        loop->cancel(message.sequence);
      },
      [mailbox, loop, self, track](const Advance&) {
        const CallbackScope scope(loop);
        enter_track(track);
        // A wait within `advance` may have used up the wake that came with the stop.
        if (!mailbox->stopping() && !loop->advance() && !mailbox->stopping()) await_work(*loop);
        advance_again(self, *mailbox, *loop);
      },
  };
}

class ForwardActor final : public ForwardMailbox {
 public:
  explicit ForwardActor(ForwardLoop& loop)
      : ForwardMailbox(loop.steps()),
        tracer_(loop.tracer()),
        thread_({.name = "tombola-forward"}),
        actor_(thread_.system()->spawn(forward_behavior, static_cast<const ForwardMailbox*>(this),
                                       &loop)) {
    send(Advance{});
  }

  ~ForwardActor() override { stop(); }

  void submit(Submission submission) override {
    Span span(tracer_, {"send"});
    send(Submit{std::make_shared<Submission>(std::move(submission)), span.send()});
  }

  void cancel(SequenceId sequence) override {
    Span span(tracer_, {"send"});
    send(Cancel{sequence, span.send()});
  }

 private:
  template <class Message>
  void send(Message message) {
    tell(actor_, std::move(message));
    wake();
  }

  Tracer& tracer_;
  ActorThreads thread_;
  ForwardHandle actor_;
};

}  // namespace

std::unique_ptr<ForwardMailbox> spawn_forward_actor(ForwardLoop& loop) {
  return std::make_unique<ForwardActor>(loop);
}

}  // namespace tombola::actors
