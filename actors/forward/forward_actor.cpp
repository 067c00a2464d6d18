#include "actors/forward/forward_actor.hpp"

#include <atomic>
#include <utility>

#include "actors/actor_threads.hpp"
#include "actors/messages.hpp"

namespace tombola::actors {
namespace {

using ForwardHandle = ActorOf<Submit, Cancel, Advance, Stop>;

/// It keeps one `Advance` in its own mailbox, so other mail is read between any two steps. It idles
/// in the step loop, where tokens and plans arrive, and whoever sends it mail wakes it there.
ForwardHandle::behavior_type forward_behavior(ForwardHandle::pointer self, ForwardLoop* loop) {
  static std::atomic<std::int32_t> actors_begun = 0;
  const Lane lane{Lane::Kind::forward, actors_begun++};
  Tracer* const tracer = &loop->tracer();
  return {
      [loop, tracer](const Submit& message) {
        const Span span(*tracer, {"submit"}, message.arrow);
        loop->admit(std::move(*message.submission));
      },
      [loop, tracer](const Cancel& message) {
        const Span span(*tracer, {"cancel"}, message.arrow);
        loop->cancel(message.sequence);
      },
      [loop, self, lane](const Advance&) {
        enter_lane(lane);
        if (!loop->advance()) loop->steps().wait(std::chrono::hours(1));
        tell(caf::actor_cast<ForwardHandle>(self), Advance{});
      },
      [loop, self](const Stop&) {
        loop->end_all({Code::cancelled, "shut down"});
        self->quit();
      },
  };
}

class ForwardActor final : public ForwardMailbox {
 public:
  explicit ForwardActor(ForwardLoop& loop)
      : steps_(loop.steps()),
        tracer_(loop.tracer()),
        thread_({.name = "tombola-forward"}),
        actor_(thread_.system().spawn(forward_behavior, &loop)) {
    send(Advance{});
  }

  ~ForwardActor() override { send(Stop{}); }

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
    steps_.wake();
  }

  StepLoop& steps_;
  Tracer& tracer_;
  ActorThreads thread_;
  ForwardHandle actor_;
};

}  // namespace

std::unique_ptr<ForwardMailbox> spawn_forward_actor(ForwardLoop& loop) {
  return std::make_unique<ForwardActor>(loop);
}

}  // namespace tombola::actors
