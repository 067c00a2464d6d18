#include "tests/reliability/simulation/simulated_world.hpp"

#include <thread>
#include <vector>

#include "actors/batching/caller_mailbox.hpp"
#include "actors/system/actor_pool.hpp"
#include "tests/reliability/scenario/allocator.hpp"
#include "tests/reliability/scenario/verdict.hpp"

namespace tombola::testing {
namespace {

using actors::Job;

/// A visit for each slot of the largest loop, however long the actors take.
constexpr std::size_t longest_mailbox = 64;

class Team {
 public:
  Team(Scheduler& scheduler, Random random, std::size_t max_threads, void (Job::*visit)())
      : scheduler_(scheduler),
        random_(random),
        max_threads_(max_threads),
        visit_(visit),
        starving_odds_(random_.pick({0, 0, 20, 2})) {}

  ~Team() {
    scheduler_.wait([this] { return mail_.empty() && idle_ == threads_.size(); });
    stopping_ = true;
    threads_.clear();
  }

  void send(const std::shared_ptr<Job>& job, std::int32_t visits) {
    operator delete(operator new(1));  // A real message takes memory, so sending it can fail.
    const Running running(Running::test);
    mail_.insert(mail_.end(), visits, job);
    require(mail_.size() <= longest_mailbox, "mailboxes stay short");
    while (idle_ < mail_.size() && threads_.size() < max_threads_) {
      ++idle_;
      threads_.push_back(scheduler_.start([this] { work(); }));
    }
    scheduler_.tick();
  }

 private:
  void work() {
    for (;;) {
      scheduler_.wait([this] { return stopping_ || !mail_.empty(); });
      if (mail_.empty()) return;
      --idle_;
      std::swap(mail_[random_.below(mail_.size())], mail_.back());
      std::shared_ptr<Job> job = std::move(mail_.back());
      mail_.pop_back();
      const bool starved = random_.one_in(starving_odds_);
      std::this_thread::sleep_for(
          random_.up_to(std::chrono::microseconds(starved ? 900'000 : 150)));
      in_library([&] { (*job.*visit_)(); });
      job.reset();
      ++idle_;
    }
  }

  Scheduler& scheduler_;
  Random random_;
  std::size_t max_threads_;
  void (Job::*visit_)();
  std::int32_t starving_odds_;
  std::vector<std::shared_ptr<Job>> mail_;
  std::size_t idle_ = 0;
  bool stopping_ = false;
  std::vector<std::unique_ptr<Thread>> threads_;
};

class SimulatedExecutor final : public actors::Executor {
 public:
  SimulatedExecutor(Scheduler& scheduler, Random& random, std::int32_t workers,
                    std::int32_t processor_threads)
      : workers_(workers),
        preprocessors_(scheduler, random.split(), 2, &Job::prepare),
        samplers_(scheduler, random.split(), workers, &Job::sample),
        processors_(scheduler, random.split(), processor_threads, &Job::process) {}

  std::int32_t workers() const override { return workers_; }
  bool scalar() const override { return false; }
  void send_preprocessor(const std::shared_ptr<Job>& job) override { preprocessors_.send(job, 1); }
  void send_samplers(const std::shared_ptr<Job>& job, std::int32_t visits) override {
    samplers_.send(job, visits);
  }
  void send_processor(const std::shared_ptr<Job>& job) override { processors_.send(job, 1); }

 private:
  std::int32_t workers_;
  Team preprocessors_;
  Team samplers_;
  Team processors_;
};

/// The forward actor reads its mail between any two steps, and so does this.
class SimulatedForwardActor final : public actors::ForwardMailbox {
 public:
  SimulatedForwardActor(Scheduler& scheduler, actors::ForwardLoop& loop)
      : ForwardMailbox(loop.steps()), mail_(loop), thread_(scheduler.start([this, &loop] {
          const Running running(Running::library);
          while (!stopping()) {
            if (!mail_.advance() && !stopping()) loop.steps().wait(std::chrono::hours(1));
          }
        })) {}

  ~SimulatedForwardActor() override {
    stop();
    const Running running(Running::test);
    thread_.reset();
  }

  void submit(actors::Submission submission) override { mail_.submit(std::move(submission)); }
  void cancel(SequenceId sequence) override { mail_.cancel(sequence); }

 private:
  actors::CallerMailbox mail_;
  std::unique_ptr<Thread> thread_;
};

}  // namespace

std::shared_ptr<actors::Executor> SimulatedWorld::executor() {
  const std::int32_t workers = random_.pick({0, 1, 1, 2, 2, 4});
  if (workers == 0) return actors::make_executor({.workers = 0});
  return std::make_shared<SimulatedExecutor>(scheduler_, random_, workers,
                                             random_.pick({1, 3, 64}));
}

std::unique_ptr<actors::ForwardMailbox> SimulatedWorld::spawn_forward(actors::ForwardLoop& loop) {
  return std::make_unique<SimulatedForwardActor>(scheduler_, loop);
}

}  // namespace tombola::testing
