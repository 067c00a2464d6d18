#include "actors/step/device_watcher.hpp"

#include "actors/system/actor_threads.hpp"
#include "protocol/failure.hpp"

namespace tombola::actors {

DeviceWatcher::DeviceWatcher(kernels::DeviceBackend& backend, Wakeup& wakeup)
    : backend_(backend), wakeup_(wakeup) {
  waiting_.reserve(kernels::DeviceBackend::max_steps_in_flight);
  thread_ = std::thread([this] { run(); });
}

DeviceWatcher::~DeviceWatcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void DeviceWatcher::watch(Ticket ticket) noexcept {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(ticket);
  }
  changed_.notify_all();
}

void DeviceWatcher::forget(Ticket ticket) noexcept {
  std::unique_lock lock(mutex_);
  std::erase(waiting_, ticket);
  changed_.wait(lock, [&] { return current_ != ticket; });
}

void DeviceWatcher::run() {
  begin_pool_thread("tombola-device");
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return;
    const Ticket ticket = waiting_.front();
    waiting_.erase(waiting_.begin());
    current_ = ticket;
    lock.unlock();
    // The loop asks for the outcome again, and reports a failure then.
    static_cast<void>(guarded([&] { return backend_.wait(ticket, true); }));
    lock.lock();
    current_.reset();
    changed_.notify_all();
    wakeup_.raise();
  }
}

}  // namespace tombola::actors
