#include "runtime/fork_guard.hpp"

#include <pthread.h>

#include <atomic>
#include <new>

#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola {
namespace {

std::atomic<std::uint32_t> forks = 0;
std::atomic<bool> counting = false;

}  // namespace

ForkGuard::ForkGuard() : forks_(forks.load()) {
  // No lock, which a fork could leave taken. Two threads may both register, and that is harmless.
  if (counting.load()) return;
  if (pthread_atfork(nullptr, nullptr, [] { ++forks; }) != 0) throw std::bad_alloc();
  counting.store(true);
}

TOMBOLA_STEP_PATH bool ForkGuard::forked() const noexcept {
  return forks.load(std::memory_order_relaxed) != forks_;
}

Status ForkGuard::refusal() noexcept {
  return status_of(Code::invalid_argument,
                   "runtime: it was made before fork(); the child must make its own");
}

}  // namespace tombola
