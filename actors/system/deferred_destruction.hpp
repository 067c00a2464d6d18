#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <thread>

namespace tombola::actors {

/// Runs a shutdown on a thread of its own, and says whether one could be started. If not, the
/// caller must leak what was to be freed.
template <class Shutdown>
bool run_detached(Shutdown shutdown) noexcept {
  try {
    std::thread(shutdown).detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// Shutdowns that were run aside, and that somebody is to wait for.
class PendingShutdowns : public std::enable_shared_from_this<PendingShutdowns> {
 public:
  template <class Shutdown>
  void start(Shutdown shutdown) noexcept {
    ++count_;
    const bool started = run_detached([self = weak_from_this().lock(), shutdown] {
      shutdown();
      self->finish_one();
    });
    if (!started) finish_one();
  }

  void wait() const noexcept {
    for (int seen = count_.load(); seen != 0; seen = count_.load()) count_.wait(seen);
  }

 private:
  void finish_one() noexcept {
    --count_;
    count_.notify_all();
  }

  std::atomic<int> count_ = 0;
};

}  // namespace tombola::actors
