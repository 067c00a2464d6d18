#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)
namespace caf {
class actor_system;
class actor_system_config;
}  // namespace caf
// NOLINTEND(readability-identifier-naming)

namespace tombola::actors {

struct ThreadOptions {
  const char* name = "tombola";  ///< A literal of at most 15 characters.
  std::int32_t count = 1;
  bool background = false;  ///< The threads give way to the host's.
};

/// Whether this thread belongs to any `ActorThreads`, or has called `begin_pool_thread`.
bool on_actor_thread() noexcept;

/// Names this thread, and gives it the storage that it would otherwise allocate at first use.
void begin_pool_thread(const char* name) noexcept;

/// Lowers a thread's priority for good. A sandbox may refuse, and it then competes as an equal.
void give_way_to_the_host(pid_t thread) noexcept;

/// While it lives, this thread does not take the core of a thread that wakes it.
class GentleWaking {
 public:
  GentleWaking() noexcept;
  GentleWaking(const GentleWaking&) = delete;
  GentleWaking& operator=(const GentleWaking&) = delete;
  ~GentleWaking();

 private:
  bool changed_;
};

/// An actor system with threads of its own. An actor that needs a thread to itself gets a system
/// of one thread, since CAF 0.17.6 has a race in the shutdown of detached actors.
class ActorThreads {
 public:
  /// Throws `std::system_error` if the process may not have that many more threads.
  explicit ActorThreads(const ThreadOptions& options);

  /// Waits for the actors to end, which they do once their last handle and message are gone. It
  /// may not run on one of these threads.
  ~ActorThreads();

  /// Lasts for one expression, and then leaves nothing of the system behind on this thread.
  class Access {
   public:
    explicit Access(caf::actor_system& system) : system_(system) {}
    ~Access();
    caf::actor_system* operator->() const { return &system_; }

   private:
    caf::actor_system& system_;
  };

  Access system() { return Access(*system_); }

  /// What the scheduler is really running with. CAF does not refuse a setting that it does not
  /// know.
  std::size_t thread_count();
  bool shares_work();

 private:
  std::mutex thread_ids_mutex_;
  std::vector<pid_t> thread_ids_;
  std::unique_ptr<caf::actor_system_config> config_;
  std::unique_ptr<caf::actor_system> system_;
};

}  // namespace tombola::actors
