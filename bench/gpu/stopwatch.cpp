#include "bench/gpu/stopwatch.hpp"

#include <memory>

#include "bench/gpu/probes.hpp"

namespace tombola::bench {
namespace {

/// L2 does not evict strictly by age, so reading its size once would leave some lines behind.
std::size_t eviction_bytes() {
  int l2_bytes = 0;
  check(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0), "asking for the L2's size");
  return 5 * static_cast<std::size_t>(l2_bytes);
}

}  // namespace

Stopwatch::Stopwatch(cudaStream_t stream)
    : stream_(stream), eviction_(eviction_bytes(), stream), stamps_ns_(2, stream) {
  const Contender nothing = contender({"nothing", [](std::int32_t) {}}, 2);
  reading_us_ = interleaved_medians({nothing}, {.warm_up = 500, .timed = 51}).front();
}

Contender Stopwatch::contender(const Route& route, std::int32_t lanes) {
  const std::shared_ptr<CUgraphExec_st> graph = capture(stream_, [&] {
    check(launch_read(eviction_.data(), eviction_.size(), 4, stream_), "emptying L2");
    route.enqueue(0);
    check(launch_stamp(stamps_ns_.data(), stream_), "reading the clock");
    for (std::int32_t lane = 1; lane < lanes; ++lane) route.enqueue(lane);
    check(launch_stamp(stamps_ns_.data() + 1, stream_), "reading the clock");
  });
  return [this, graph, lanes, name = route.name] {
    check(cudaGraphLaunch(graph.get(), stream_), name.c_str());
    check(cudaStreamSynchronize(stream_), name.c_str());
    const std::vector<std::uint64_t> stamps_ns = stamps_ns_.download();
    return (static_cast<double>(stamps_ns[1] - stamps_ns[0]) / 1000 - reading_us_) / (lanes - 1);
  };
}

}  // namespace tombola::bench
