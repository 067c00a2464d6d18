#include "tests/reliability/simulation/scheduler.hpp"

#include <semaphore.h>

#include <thread>

#include "tests/reliability/scenario/allocator.hpp"
#include "tests/reliability/scenario/verdict.hpp"

namespace tombola::testing {
namespace {

using std::chrono::microseconds;

/// Far more than any scenario takes.
constexpr std::int64_t most_ticks = 50'000'000;

/// As when the system gives a thread's core to another process.
constexpr microseconds longest_pause{3000};

thread_local Scheduler* scheduler_of_thread = nullptr;

}  // namespace

struct Scheduler::Task {
  Task() { sem_init(&turn, 0, 0); }
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { sem_destroy(&turn); }

  void await_turn() {
    while (sem_wait(&turn) != 0) continue;
  }

  sem_t turn{};
  Time deadline{};  ///< It can run from then on, or once its condition holds.
  const std::function<bool()>* condition = nullptr;
  bool done = false;
  std::thread thread;
};

class Scheduler::Handle final : public Thread {
 public:
  Handle(Scheduler& scheduler, Task& task) : scheduler_(scheduler), task_(task) {}

  ~Handle() override {
    scheduler_.wait([this] { return task_.done; });
    task_.thread.join();
    scheduler_.tasks_.remove_if([this](const Task& each) { return &each == &task_; });
  }

 private:
  Scheduler& scheduler_;
  Task& task_;
};

Scheduler::Scheduler(Random random)
    : random_(random),
      longest_tick_(microseconds(random_.pick({4, 20, 80, 250}))),
      switch_odds_(random_.pick({2, 8, 32})),
      pause_odds_(random_.pick({0, 30, 300})) {}

Scheduler::~Scheduler() = default;

Scheduler* Scheduler::current() { return scheduler_of_thread; }

void Scheduler::run(std::function<void()> first) {
  Task& task = add(std::move(first));
  running_ = &task;
  sem_post(&task.turn);
  task.thread.join();
}

std::unique_ptr<Thread> Scheduler::start(std::function<void()> function) {
  return std::make_unique<Handle>(*this, add(std::move(function)));
}

Scheduler::Task& Scheduler::add(std::function<void()> function) {
  Task& task = tasks_.emplace_back();
  task.thread = std::thread([this, &task, function = std::move(function)] {
    const Running running(Running::test);
    task.await_turn();
    scheduler_of_thread = this;
    function();
    scheduler_of_thread = nullptr;
    task.done = true;
    task.deadline = never;
    if (tasks_.size() > 1) sem_post(&(running_ = &choose())->turn);
  });
  return task;
}

void Scheduler::tick() {
  require(++ticks_ < most_ticks, "no thread goes round for ever");
  now_ += random_.up_to(longest_tick_);
  if (random_.one_in(pause_odds_)) {
    wait(nullptr, now_ + random_.up_to(longest_pause));
  } else if (random_.one_in(switch_odds_)) {
    pass_turn();
  }
}

void Scheduler::wait(const std::function<bool()>& condition, Time deadline) {
  Task& self = *running_;
  self.condition = condition ? &condition : nullptr;
  self.deadline = deadline;
  pass_turn();
  self.condition = nullptr;
  self.deadline = {};
}

Scheduler::Task& Scheduler::choose() {
  for (;;) {
    Task* chosen = nullptr;
    std::int32_t candidates = 0;
    Time earliest = never;
    for (Task& task : tasks_) {
      earliest = std::min(earliest, task.deadline);
      const bool can_run = task.deadline <= now_ || (task.condition && (*task.condition)());
      if (can_run && random_.one_in(++candidates)) chosen = &task;
    }
    if (chosen != nullptr) return *chosen;
    require(earliest != never, "no threads wait for each other");
    now_ = earliest;
  }
}

void Scheduler::pass_turn() {
  Task& self = *running_;
  running_ = &choose();
  if (running_ == &self) return;
  sem_post(&running_->turn);
  self.await_turn();
}

}  // namespace tombola::testing
