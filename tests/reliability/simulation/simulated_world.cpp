#include "tests/reliability/simulation/simulated_world.hpp"

#include <deque>
#include <thread>
#include <vector>

#include "tests/reliability/scenario/allocator.hpp"
#include "tests/reliability/scenario/verdict.hpp"
#include "tests/runtime/manual_executor.hpp"

namespace tombola::testing {
namespace {

/// A message for each sequence that the largest loop can hold, open or closed, however long the
/// actors take.
constexpr std::size_t longest_mailbox = 24 + (24 + 16) + 24;

/// Fails as the allocation of a real message can.
void allocate_message() { operator delete(operator new(1)); }

template <class Message>
class Pool final : public actors::Address<Message> {
 public:
  Pool(actors::Executor& executor, Scheduler& scheduler, Random random, std::size_t max_threads)
      : executor_(executor),
        scheduler_(scheduler),
        random_(random),
        max_threads_(max_threads),
        starving_odds_(random_.pick({0, 0, 20, 2})) {}

  ~Pool() override {
    Pool::drain();
    stopping_ = true;
    threads_.clear();
  }

  void send(Message message) override {
    allocate_message();
    const Running running(Running::test);
    mail_.push_back(std::move(message));
    require(mail_.size() <= longest_mailbox, "mailboxes stay short");
    while (idle_ < mail_.size() && threads_.size() < max_threads_) {
      ++idle_;
      threads_.push_back(scheduler_.start([this] { work(); }));
    }
    scheduler_.tick();
  }

  /// Any answer must be harmless.
  bool draws_are_waiting() const override { return mail_.size() % 2 == 1; }

  void drain() override {
    scheduler_.wait([this] { return mail_.empty() && idle_ == threads_.size(); });
  }

 private:
  void work() {
    for (;;) {
      scheduler_.wait([this] { return stopping_ || !mail_.empty(); });
      if (mail_.empty()) return;
      --idle_;
      std::swap(mail_[random_.below(mail_.size())], mail_.back());
      Message message = std::move(mail_.back());
      mail_.pop_back();
      const bool starved = random_.one_in(starving_odds_);
      std::this_thread::sleep_for(
          random_.up_to(std::chrono::microseconds(starved ? 900'000 : 150)));
      in_library([&] { handle(executor_, message); });
      message = {};
      ++idle_;
    }
  }

  actors::Executor& executor_;
  Scheduler& scheduler_;
  Random random_;
  std::size_t max_threads_;
  std::int32_t starving_odds_;
  std::vector<Message> mail_;
  std::size_t idle_ = 0;
  bool stopping_ = false;
  std::vector<std::unique_ptr<Thread>> threads_;
};

/// The forward actor's mailbox, read in order by a thread that sleeps while it is empty. So a
/// `Resume` that is never sent leaves the actor asleep, as it would in CAF.
class SimulatedMailbox final : public actors::ForwardMailbox {
 public:
  SimulatedMailbox(Scheduler& scheduler, actors::ForwardActor& actor)
      : scheduler_(scheduler), actor_(actor), thread_(scheduler.start([this] { work(); })) {
    actor.steps().wakeup().set_listener([this] { add(actors::Resume{}); });
    add(actors::Resume{});
  }

  ~SimulatedMailbox() override {
    actor_.stop();
    const Running running(Running::test);
    thread_.reset();
    actor_.steps().wakeup().await_listener();
  }

  void send(actors::Submit message) override {
    allocate_message();
    add(std::move(message));
  }

  void send(actors::Cancel message) override {
    allocate_message();
    add(message);
  }

 private:
  using Message = std::variant<actors::Submit, actors::Cancel, actors::Resume>;
  using Next = actors::ForwardActor::Next;

  void add(Message message) {
    const Running running(Running::test);
    if (std::holds_alternative<actors::Resume>(message)) {
      require(!std::exchange(has_resume_, true), "one Resume is on its way at most");
    }
    mail_.push_back(std::move(message));
    scheduler_.tick();
  }

  void work() {
    for (Next next = Next::idle; next != Next::stop;) {
      if (mail_.empty()) scheduler_.wait([this] { return !mail_.empty(); });
      const Message message = std::move(mail_.front());
      mail_.pop_front();
      const Running running(Running::library);
      if (const auto* submit = std::get_if<actors::Submit>(&message)) {
        actor_.on_submit(*submit);
      } else if (const auto* cancel = std::get_if<actors::Cancel>(&message)) {
        actor_.on_cancel(*cancel);
      } else {
        has_resume_ = false;
        next = actor_.on_resume();
        if (next == Next::resume) add(actors::Resume{});
      }
    }
  }

  Scheduler& scheduler_;
  actors::ForwardActor& actor_;
  std::deque<Message> mail_;
  bool has_resume_ = false;
  std::unique_ptr<Thread> thread_;
};

}  // namespace

std::shared_ptr<actors::Executor> SimulatedWorld::executor() {
  const auto spawn = [this](actors::Executor& executor) -> actors::Executor::Pools {
    return {std::make_unique<Pool<actors::PreprocessorMessage>>(executor, scheduler_,
                                                                random_.split(), 2),
            std::make_unique<Pool<actors::SamplerMessage>>(executor, scheduler_, random_.split(),
                                                           executor.workers()),
            std::make_unique<Pool<actors::Process>>(executor, scheduler_, random_.split(),
                                                    random_.pick({1, 3, 64}))};
  };
  const actors::ExecutorOptions options{.workers = random_.pick({0, 1, 1, 2, 2, 4})};
  return std::make_shared<actors::Executor>(options, spawn);
}

std::unique_ptr<actors::ForwardMailbox> SimulatedWorld::spawn_forward(actors::ForwardActor& actor) {
  return std::make_unique<SimulatedMailbox>(scheduler_, actor);
}

}  // namespace tombola::testing
