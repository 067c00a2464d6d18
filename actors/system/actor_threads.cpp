#include "actors/system/actor_threads.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "actors/system/caf_types.hpp"
#include "actors/system/thread_id.hpp"
#include "protocol/per_thread.hpp"

namespace tombola::actors {
namespace {

/// About a third of a contended core: enough that admission goes on beside a busy model.
constexpr int background_niceness = 5;

/// A batch thread that is woken does not take the core of the thread that woke it.
bool set_policy(pid_t thread, int policy) {
  const sched_param no_priority{};
  return sched_setscheduler(thread, policy, &no_priority) == 0;
}

constexpr std::int32_t of_cafs_own = 2;  ///< The threads that CAF starts beside the workers.

/// CAF ends the process if it can start only some of its threads, so they are tried first.
void try_threads(std::int32_t count) {
  std::mutex gate;
  std::vector<std::jthread> threads;
  const std::lock_guard closed(gate);
  try {
    while (std::ssize(threads) < count + of_cafs_own) {
      threads.emplace_back([&gate] { const std::lock_guard passing(gate); });
    }
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "workers: cannot start a thread");
  }
}

thread_local bool is_actor_thread = false;

}  // namespace

bool on_actor_thread() noexcept { return is_actor_thread; }

void begin_pool_thread(const char* name) noexcept {
  prepare_thread_storage();
  is_actor_thread = true;
  pthread_setname_np(pthread_self(), name);
}

void give_way_to_the_host(pid_t thread) noexcept {
  set_policy(thread, SCHED_BATCH);
  const auto id = static_cast<id_t>(thread);
  setpriority(PRIO_PROCESS, id, getpriority(PRIO_PROCESS, id) + background_niceness);
}

// Any other policy is the host's choice, and stays.
GentleWaking::GentleWaking() noexcept
    : changed_(sched_getscheduler(0) == SCHED_OTHER && set_policy(0, SCHED_BATCH)) {}

GentleWaking::~GentleWaking() {
  if (changed_) set_policy(0, SCHED_OTHER);
}

ActorThreads::ActorThreads(const ThreadOptions& options) {
  static std::once_flag registered;
  std::call_once(registered, register_messages);

  try_threads(options.count);

  // `parse` is never called, so CAF reads neither a file nor the command line.
  config_ = std::make_unique<caf::actor_system_config>();
  set_scheduler(*config_, static_cast<std::size_t>(options.count));
  thread_ids_.reserve(static_cast<std::size_t>(options.count) + 2 * std::size_t{of_cafs_own});
  config_->add_thread_hook<ThreadStartHook>([this, options] {
    begin_pool_thread(options.name);
    if (options.background) give_way_to_the_host(system_thread_id());
    const std::lock_guard lock(thread_ids_mutex_);
    thread_ids_.push_back(system_thread_id());
  });
  system_ = std::make_unique<caf::actor_system>(*config_);
  unpin_logger();
}

// CAF detaches one of its threads, which would still be running its `thread_local` destructors when
// the host unloads the library or checks for leaks. It cannot be joined, so its id is watched.
ActorThreads::~ActorThreads() {
  system_.reset();
  const std::lock_guard lock(thread_ids_mutex_);
  for (const pid_t thread : thread_ids_) {
    while (syscall(SYS_tgkill, getpid(), thread, 0) == 0) {  // glibc has `tgkill` from 2.30 on.
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

ActorThreads::Access::~Access() { unpin_logger(); }

std::size_t ActorThreads::thread_count() { return scheduler_threads(*system_); }
bool ActorThreads::shares_work() { return scheduler_shares(*system_); }

}  // namespace tombola::actors
