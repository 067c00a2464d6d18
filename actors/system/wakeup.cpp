#include "actors/system/wakeup.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>

namespace tombola::actors {
namespace {

void drain(int descriptor) {
  eventfd_t count = 0;
  eventfd_read(descriptor, &count);
}

}  // namespace

Wakeup::Wakeup() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

Wakeup::~Wakeup() { close(descriptor_); }

void Wakeup::raise() noexcept {
  if (raised_.exchange(true)) return;
  if (asleep_.load() || watched_.load()) eventfd_write(descriptor_, 1);
  if (!armed_.load()) return;
  ++in_listener_;
  if (armed_.exchange(false)) listener_();
  --in_listener_;
}

bool Wakeup::arm() noexcept {
  armed_.store(true);
  // If a raise has come meanwhile, whichever side disarms the flag sees to it that the waiter runs.
  return !raised_.load() || !armed_.exchange(false);
}

void Wakeup::await_listener() const noexcept {
  // A yield would never give the core to a listener of a lower priority.
  while (in_listener_.load() > 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void Wakeup::lower() noexcept {
  // In this order, a raise in between can leave the descriptor readable but never silent.
  if (watched_.load()) drain(descriptor_);
  raised_.store(false);
}

void Wakeup::wait(std::chrono::nanoseconds timeout) noexcept {
  asleep_.store(true);
  if (!raised_.load() && timeout.count() > 0) {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(timeout);
    const timespec limit{seconds.count(), (timeout - seconds).count()};
    pollfd waiter{.fd = descriptor_, .events = POLLIN};
    if (ppoll(&waiter, 1, &limit, nullptr) > 0 && !watched_.load()) drain(descriptor_);
  }
  asleep_.store(false);
}

int Wakeup::descriptor() noexcept {
  if (!watched_.exchange(true) && raised_.load()) eventfd_write(descriptor_, 1);
  return descriptor_;
}

}  // namespace tombola::actors
