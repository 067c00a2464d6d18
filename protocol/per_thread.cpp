#include "protocol/per_thread.hpp"

#include <exception>

namespace tombola {
namespace {

thread_local ThreadCleanup* cleanups = nullptr;

struct RunsCleanups {
  ~RunsCleanups() {
    while (cleanups != nullptr) std::exchange(cleanups, cleanups->next)->run();
  }
};

}  // namespace

void prepare_thread_storage() noexcept {
  thread_local const RunsCleanups at_exit;
  // The C++ library keeps a thread's exceptions in storage of its own.
  [[maybe_unused]] const volatile int exceptions = std::uncaught_exceptions();
}

void at_thread_exit(ThreadCleanup& cleanup) noexcept {
  prepare_thread_storage();
  cleanup.next = std::exchange(cleanups, &cleanup);
}

}  // namespace tombola
