#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "actors/system/wakeup.hpp"
#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::actors {

/// Raises a wake-up when a device step ends, for a host that polls the descriptor. It has a plain
/// thread, since an actor that slept on the device would keep a sampler's thread from the plans.
class DeviceWatcher {
 public:
  using Ticket = kernels::DeviceBackend::Ticket;

  DeviceWatcher(kernels::DeviceBackend& backend, Wakeup& wakeup);
  DeviceWatcher(const DeviceWatcher&) = delete;
  DeviceWatcher& operator=(const DeviceWatcher&) = delete;
  ~DeviceWatcher();

  void watch(Ticket ticket) noexcept;

  /// Returns once the thread has let go of the ticket, which may then be released.
  void forget(Ticket ticket) noexcept;

 private:
  void run();

  kernels::DeviceBackend& backend_;
  Wakeup& wakeup_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Ticket> waiting_;
  std::optional<Ticket> current_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tombola::actors
