#pragma once

#include <future>

#include "tests/cuda/gpu.hpp"
#include "tests/runtime/array_data.hpp"

namespace tombola::testing {

/// Puts the arrays of array steps on the GPU, and has a stream for the steps.
class GpuMemory final : public TestMemory {
 public:
  GpuMemory() : TestMemory(Memory::device) { stream = own_stream_.get(); }
  ~GpuMemory() override { release(); }

  /// Each array has an allocation of its own, so that compute-sanitizer sees any overrun.
  void* put(std::span<const std::byte> bytes, bool pinned) override {
    void* copy = nullptr;
    if (pinned) {
      REQUIRE(cudaMallocHost(&copy, bytes.size()) == cudaSuccess);
      return pinned_.emplace_back(std::memcpy(copy, bytes.data(), bytes.size()));
    }
    REQUIRE(cudaMalloc(&copy, bytes.size()) == cudaSuccess);
    REQUIRE(cudaMemcpyAsync(copy, bytes.data(), bytes.size(), cudaMemcpyDefault,
                            own_stream_.get()) == cudaSuccess);
    return on_device_.emplace_back(copy);
  }

  void get(std::span<std::byte> to, const void* from) override {
    REQUIRE(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDefault, own_stream_.get()) ==
            cudaSuccess);
    REQUIRE(cudaStreamSynchronize(own_stream_.get()) == cudaSuccess);
  }

  void clear() override { release(); }

  cudaStream_t cuda_stream() const { return own_stream_.get(); }

 private:
  void release() {
    for (void* copy : on_device_) cudaFree(copy);
    for (void* copy : pinned_) cudaFreeHost(copy);
    on_device_.clear();
    pinned_.clear();
  }

  DeviceStream own_stream_;
  std::vector<void*> on_device_;
  std::vector<void*> pinned_;
};

/// Captures what `body` queues on the stream, in the mode in which any thread can spoil a capture.
class Graph {
 public:
  template <class Body>
  Graph(cudaStream_t stream, Body body) {
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    body();
    REQUIRE(cudaStreamEndCapture(stream, &graph_) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&executable_, graph_, 0) == cudaSuccess);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
  }

  void replay(cudaStream_t stream) const { CHECK(cudaGraphLaunch(executable_, stream) == 0); }

 private:
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

/// While it lives, nothing that is queued on the stream runs.
class HeldStream {
 public:
  explicit HeldStream(cudaStream_t stream) {
    const auto wait = [](void* opened) {
      const std::unique_ptr<std::future<void>> future(static_cast<std::future<void>*>(opened));
      future->wait();
    };
    REQUIRE(cudaLaunchHostFunc(stream, wait, new std::future<void>(gate_.get_future())) == 0);
  }
  HeldStream(const HeldStream&) = delete;
  HeldStream& operator=(const HeldStream&) = delete;
  ~HeldStream() { gate_.set_value(); }

 private:
  std::promise<void> gate_;
};

}  // namespace tombola::testing
