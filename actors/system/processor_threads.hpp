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

/// Runs the tasks that call the host's processors, on threads that start when first needed.
///
/// As many tasks run at once as there are workers. One that keeps others waiting for long loses its
/// place: its thread goes on at a lower priority, and a new one takes over. These are plain
/// threads, since an actor system cannot grow.
class ProcessorThreads final : public Address<Process> {
 public:
  explicit ProcessorThreads(Executor& executor);
  ProcessorThreads(const ProcessorThreads&) = delete;
  ProcessorThreads& operator=(const ProcessorThreads&) = delete;

  /// Waits for every task.
  ~ProcessorThreads() override;

  void send(Process message) override;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Worker {
    std::thread thread;
    pid_t id = 0;
    Clock::time_point task_begun;
    bool done = false;
  };

  void start_worker();
  void work(Worker& self) noexcept;
  bool await_turn(Lock& lock);
  void call_relief() noexcept;

  std::size_t places_;
  Executor& executor_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Process> waiting_;
  std::list<Worker> workers_;
  std::vector<Worker*> placed_;  ///< In the order in which their tasks began.
  std::int32_t idle_ = 0;
  Clock::duration patience_;
  bool watched_ = false;  ///< An idle worker is timing the oldest task.
  bool stopping_ = false;
};

/// The handler of `Process`.
void on_process(const Process& message, Executor& executor) noexcept;

}  // namespace tombola::actors
