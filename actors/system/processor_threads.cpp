#include "actors/system/processor_threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "actors/system/actor_threads.hpp"
#include "actors/system/callback_scope.hpp"

namespace tombola::actors {
namespace {

/// It halves with each visit that loses its place in a row, so any number of stalled processors
/// hold up another for twice this, and the time to start their threads.
constexpr std::chrono::milliseconds full_patience{1};

}  // namespace

ProcessorThreads::ProcessorThreads(std::int32_t places, Tracer& tracer)
    : places_(static_cast<std::size_t>(places)), tracer_(tracer), patience_(full_patience) {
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

void ProcessorThreads::send(const std::shared_ptr<Job>& job) {
  Span span(tracer_, {"send"});
  Lock lock(mutex_);
  if (workers_.empty()) start_worker();
  visits_.push_back({job, span.send()});
  const bool is_first = visits_.size() == 1;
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
  self.id = gettid();
  enter_track({Track::Kind::processor, self.id});
  while (await_turn(lock)) {
    --idle_;
    self.visit_begun = Clock::now();
    placed_.push_back(&self);
    {
      const Visit visit = std::move(visits_.front());
      visits_.pop_front();
      call_relief();
      lock.unlock();
      const Span span(tracer_, {"visit"}, visit.flow);
      visit.job->process();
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
    if (visits_.empty() && stopping_) {
      --idle_;
      changed_.notify_all();
      return false;
    }
    if (!visits_.empty() && placed_.size() < places_) return true;
    if (visits_.empty() || watched_) {
      changed_.wait(lock);
    } else if (const auto due = placed_.front()->visit_begun + patience_; Clock::now() < due) {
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

/// Sees to it that a worker is there for the next visit, in case this one never ends.
void ProcessorThreads::call_relief() noexcept {
  if (idle_ > 0) {
    if (!visits_.empty() && (placed_.size() < places_ || !watched_)) changed_.notify_one();
    return;
  }
  try {
    start_worker();
  } catch (const std::exception&) {
    return;  // The next visit waits for a worker that there is.
  }
}

}  // namespace tombola::actors
