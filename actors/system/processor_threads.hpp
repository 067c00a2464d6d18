#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "actors/system/executor.hpp"

namespace tombola::actors {

/// Runs the visits that call the host's processors, on threads that start when first needed.
///
/// `places` visits run at once. One that keeps others waiting for long loses its place: its thread
/// goes on at a lower priority, and a new one takes over. These are plain threads, since an actor
/// system cannot grow.
class ProcessorThreads {
 public:
  ProcessorThreads(std::int32_t places, Tracer& tracer);
  ProcessorThreads(const ProcessorThreads&) = delete;
  ProcessorThreads& operator=(const ProcessorThreads&) = delete;

  /// Waits for every visit.
  ~ProcessorThreads();

  /// Promises one call of `Job::process`, or throws.
  void send(const std::shared_ptr<Job>& job);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Worker {
    std::thread thread;
    pid_t id = 0;
    Clock::time_point visit_begun;
    bool done = false;
  };

  struct Visit {
    std::shared_ptr<Job> job;
    FlowId flow = FlowId::none;
  };

  void start_worker();
  void work(Worker& self) noexcept;
  bool await_turn(Lock& lock);
  void call_relief() noexcept;

  std::size_t places_;
  Tracer& tracer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Visit> visits_;
  std::list<Worker> workers_;
  std::vector<Worker*> placed_;  ///< In the order in which their visits began.
  std::int32_t idle_ = 0;
  Clock::duration patience_;
  bool watched_ = false;  ///< An idle worker is timing the oldest visit.
  bool stopping_ = false;
};

}  // namespace tombola::actors
