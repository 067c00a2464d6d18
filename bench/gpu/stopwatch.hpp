#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "bench/gpu/device.hpp"
#include "bench/timing.hpp"

namespace tombola::bench {

/// One way to do a cell's work.
struct Route {
  std::string name;
  std::function<void(std::int32_t lane)> enqueue;
};

/// Times routes on the device, all in the same way. One graph empties L2, runs lane 0 to bring the
/// code back, and then runs the other lanes between two readings of the device's clock. The cost of
/// launching the graph falls outside those, and the cost of a reading is taken off.
class Stopwatch {
 public:
  explicit Stopwatch(cudaStream_t stream);

  /// Each call of the result replays the route and gives its microseconds per lane.
  Contender contender(const Route& route, std::int32_t lanes);

 private:
  cudaStream_t stream_;
  DeviceArray<std::byte> eviction_;
  DeviceArray<std::uint64_t> stamps_ns_;
  double reading_us_ = 0;
};

}  // namespace tombola::bench
