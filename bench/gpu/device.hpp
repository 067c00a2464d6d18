#pragma once

// Owners of CUDA resources. Failures are exceptions, which fail the current cell.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace tombola::bench {

void check(cudaError_t status, const char* action);

struct CudaDeleter {
  void operator()(void* memory) const { cudaFree(memory); }
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  void operator()(cudaGraph_t graph) const { cudaGraphDestroy(graph); }
  void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
};

using Stream = std::unique_ptr<CUstream_st, CudaDeleter>;
using Graph = std::unique_ptr<CUgraphExec_st, CudaDeleter>;

Stream make_stream();

/// A graph of what `enqueue` puts on the stream.
Graph capture(cudaStream_t stream, const std::function<void()>& enqueue);

/// Every copy and fill is finished when its call returns.
template <class T>
class DeviceArray {
 public:
  DeviceArray(std::size_t size, cudaStream_t stream) : size_(size), stream_(stream) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, size * sizeof(T)), "allocating");
    memory_.reset(memory);
    fill_bytes(0);
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  std::size_t size() const { return size_; }

  void fill_bytes(int byte) {
    check(cudaMemsetAsync(data(), byte, size_ * sizeof(T), stream_), "filling");
    check(cudaStreamSynchronize(stream_), "filling");
  }

  /// Fills the array with copies of `pattern`, doubling what is already on the device.
  void repeat(std::span<const T> pattern) {
    std::size_t filled = std::min(pattern.size(), size_);
    copy(data(), pattern.data(), filled);
    for (; filled < size_; filled *= 2) {
      copy(data() + filled, data(), std::min(filled, size_ - filled));
    }
  }

  std::vector<T> download() const {
    std::vector<T> values(size_);
    copy(values.data(), data(), size_);
    return values;
  }

 private:
  void copy(T* to, const T* from, std::size_t count) const {
    check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream_), "copying");
    check(cudaStreamSynchronize(stream_), "copying");
  }

  std::unique_ptr<void, CudaDeleter> memory_;
  std::size_t size_;
  cudaStream_t stream_;
};

}  // namespace tombola::bench
