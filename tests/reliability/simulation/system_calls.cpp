// The linker sends the library's clock, sleeps and wake-ups here (`--wrap`), so the simulation runs
// the classes that ship, unchanged. A thread that is not simulated gets the real calls.

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <ctime>

#include "tests/reliability/simulation/scheduler.hpp"

using tombola::testing::Scheduler;
using Clock = std::chrono::steady_clock;

namespace {

std::array<bool, 1024> readable;  ///< By descriptor.

Scheduler::Time after(const Scheduler& scheduler, const timespec& time) {
  return scheduler.now() + std::chrono::seconds(time.tv_sec) + Scheduler::Time(time.tv_nsec);
}

}  // namespace

Clock::time_point real_now() __asm__("__real__ZNSt6chrono3_V212steady_clock3nowEv");
Clock::time_point wrapped_now() __asm__("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");

Clock::time_point wrapped_now() {
  Scheduler* scheduler = Scheduler::current();
  if (scheduler == nullptr) return real_now();
  scheduler->tick();
  return Clock::time_point(scheduler->now());
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" {

int __real_nanosleep(const timespec* time, timespec* left);
int __real_sched_yield();
int __real_eventfd(unsigned count, int flags);
int __real_eventfd_read(int descriptor, eventfd_t* count);
int __real_eventfd_write(int descriptor, eventfd_t count);
int __real_ppoll(pollfd* waiters, nfds_t count, const timespec* limit, const sigset_t* signals);

int __wrap_nanosleep(const timespec* time, timespec* left) {
  Scheduler* scheduler = Scheduler::current();
  if (scheduler == nullptr) return __real_nanosleep(time, left);
  scheduler->wait(nullptr, after(*scheduler, *time));
  return 0;
}

int __wrap_sched_yield() {
  Scheduler* scheduler = Scheduler::current();
  if (scheduler == nullptr) return __real_sched_yield();
  scheduler->tick();  // Time must pass, or a loop of yields would keep a paused thread paused.
  scheduler->wait(nullptr, scheduler->now());
  return 0;
}

int __wrap_eventfd(unsigned count, int flags) {
  const int descriptor = __real_eventfd(count, flags);
  if (Scheduler::current() != nullptr) readable.at(descriptor) = false;
  return descriptor;
}

int __wrap_eventfd_read(int descriptor, eventfd_t* count) {
  Scheduler* scheduler = Scheduler::current();
  if (scheduler == nullptr) return __real_eventfd_read(descriptor, count);
  scheduler->tick();
  *count = std::exchange(readable.at(descriptor), false) ? 1 : 0;
  scheduler->tick();
  return *count == 1 ? 0 : -1;
}

int __wrap_eventfd_write(int descriptor, eventfd_t count) {
  Scheduler* scheduler = Scheduler::current();
  if (scheduler == nullptr) return __real_eventfd_write(descriptor, count);
  scheduler->tick();
  readable.at(descriptor) = true;
  scheduler->tick();
  return 0;
}

int __wrap_ppoll(pollfd* waiters, nfds_t count, const timespec* limit, const sigset_t* signals) {
  Scheduler* scheduler = Scheduler::current();
  if (scheduler == nullptr) return __real_ppoll(waiters, count, limit, signals);
  const bool& is_readable = readable.at(waiters->fd);
  scheduler->wait([&] { return is_readable; }, after(*scheduler, *limit));
  return is_readable ? 1 : 0;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
