#pragma once

// What the tests that need a GPU share.

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include "tests/support/catch.hpp"

namespace tombola::testing {

/// Ends the program with CTest's code for a skipped test.
[[noreturn]] inline void skip(const char* reason) {
  std::printf("skipped: %s\n", reason);
  std::exit(77);
}

inline void need_gpu() {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) skip("no CUDA device");
}

/// Scales a count by TOMBOLA_TEST_EFFORT, which is in percent: the sanitizers need less work.
inline int with_effort(int count) {
  const char* percent = std::getenv("TOMBOLA_TEST_EFFORT");
  return percent == nullptr ? count : std::max(1, count * std::stoi(percent) / 100);
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : count_(count) {
    void* memory = nullptr;
    if (count > 0) REQUIRE(cudaMalloc(&memory, count * sizeof(T)) == cudaSuccess);
    data_ = static_cast<T*>(memory);
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) { write(values); }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  /// Null if the array is empty.
  T* data() const { return data_; }

  void write(std::span<const T> values, std::size_t offset = 0) {
    if (values.empty()) return;
    REQUIRE(cudaMemcpy(data_ + offset, values.data(), values.size_bytes(),
                       cudaMemcpyHostToDevice) == cudaSuccess);
    REQUIRE(cudaStreamSynchronize(nullptr) == cudaSuccess);
  }

  std::vector<T> read() const {
    std::vector<T> values(count_);
    if (count_ == 0) return values;
    REQUIRE(cudaMemcpy(values.data(), data_, count_ * sizeof(T), cudaMemcpyDeviceToHost) ==
            cudaSuccess);
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t count_;
};

class DeviceStream {
 public:
  DeviceStream() { REQUIRE(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking) == 0); }
  DeviceStream(const DeviceStream&) = delete;
  DeviceStream& operator=(const DeviceStream&) = delete;
  ~DeviceStream() { cudaStreamDestroy(stream_); }

  cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

}  // namespace tombola::testing
