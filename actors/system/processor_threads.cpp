#include "actors/system/processor_threads.hpp"

#include <pthread.h>

#include <algorithm>

#include "actors/step/batch.hpp"
#include "actors/system/actor_threads.hpp"
#include "actors/system/callback_scope.hpp"
#include "actors/system/thread_id.hpp"

namespace tombola::actors {
namespace {

/// It halves with each task that loses its place in a row, so any number of stalled processors
/// hold up another for twice this, and the time to start their threads.
constexpr std::chrono::milliseconds full_patience{1};

}  // namespace

void on_process(const Process& message, Executor& executor) noexcept {
  const Span span(executor.tracer(), {"Process"}, message.flow);
  TaskBatch& batch = *message.batch;
  batch.note_read();
  if (Task* sequence = batch.claim_next()) run_and_reply(*sequence, batch.reply_to(), executor);
}

ProcessorThreads::ProcessorThreads(Executor& executor)
    : places_(static_cast<std::size_t>(executor.workers())),
      executor_(executor),
      patience_(full_patience) {
  placed_.reserve(places_);
}

ProcessorThreads::~ProcessorThreads() {
  Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  // A worker may start another, so they are taken one at a time.
  while (!workers_.empty()) {
    std::list<Worker> leaving;
    leaving.splice(leaving.end(), workers_, workers_.begin());
    lock.unlock();
    leaving.front().thread.join();
    lock.lock();
  }
}

void ProcessorThreads::send(Process message) {
  Lock lock(mutex_);
  if (workers_.empty()) start_worker();
  waiting_.push_back(std::move(message));
  const bool is_first = waiting_.size() == 1;
  lock.unlock();
  if (is_first) changed_.notify_one();  // That worker wakes the next.
}

void ProcessorThreads::start_worker() {
  for (Worker& worker : workers_) {
    if (worker.done) worker.thread.join();
  }
  workers_.remove_if([](const Worker& worker) { return worker.done; });
  std::list<Worker> added(1);
  added.front().thread = std::thread([this, &worker = added.front()] { work(worker); });
  workers_.splice(workers_.end(), added);
  ++idle_;
}

void ProcessorThreads::work(Worker& self) noexcept {
  begin_pool_thread("tombola-process");
  const CallbackScope scope(CallbackScope::every_owner);
  Lock lock(mutex_);
  self.id = system_thread_id();
  enter_track({Track::Kind::processor, self.id});
  while (await_turn(lock)) {
    --idle_;
    self.task_begun = Clock::now();
    placed_.push_back(&self);
    {
      const Process message = std::move(waiting_.front());
      waiting_.pop_front();
      call_relief();
      lock.unlock();
      on_process(message, executor_);
    }
    lock.lock();
    if (std::erase(placed_, &self) > 0) {
      patience_ = full_patience;
    } else if (idle_ > 0) {
      break;  // A thread cannot raise its priority again.
    }
    ++idle_;
  }
  self.done = true;
}

/// False if it is time to stop.
bool ProcessorThreads::await_turn(Lock& lock) {
  for (;;) {
    if (waiting_.empty() && stopping_) {
      --idle_;
      changed_.notify_all();
      return false;
    }
    if (!waiting_.empty() && placed_.size() < places_) return true;
    if (waiting_.empty() || watched_) {
      changed_.wait(lock);
    } else if (const auto due = placed_.front()->task_begun + patience_; Clock::now() < due) {
      watched_ = true;
      changed_.wait_until(lock, due);
      watched_ = false;
    } else {
      give_way_to_the_host(placed_.front()->id);
      placed_.erase(placed_.begin());
      patience_ /= 2;
    }
  }
}

/// Sees to it that a worker is there for the next task, in case this one never ends.
void ProcessorThreads::call_relief() noexcept {
  if (idle_ > 0) {
    if (!waiting_.empty() && (placed_.size() < places_ || !watched_)) changed_.notify_one();
    return;
  }
  try {
    start_worker();
  } catch (const std::exception&) {
    return;  // The next task waits for a worker that there is.
  }
}

}  // namespace tombola::actors
