#pragma once

// Owners of CUDA resources, and CUDA errors as statuses.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string>

#include "tombola/status.hpp"

namespace tombola::kernels::cuda {

inline Status status_of(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return {};
  cudaGetLastError();  // Or the host would find our error after its own next launch.
  return {Code::device_error,
          std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(error)};
}

template <auto destroy>
struct Destroy {
  template <class T>
  void operator()(T* resource) const {
    destroy(resource);
  }
};

using DeviceMemory = std::unique_ptr<std::byte, Destroy<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Destroy<cudaFreeHost>>;
using Stream = std::unique_ptr<CUstream_st, Destroy<cudaStreamDestroy>>;
using StreamEvent = std::unique_ptr<CUevent_st, Destroy<cudaEventDestroy>>;

inline cudaError_t allocate(DeviceMemory& memory, std::size_t bytes) {
  void* address = nullptr;
  const cudaError_t error = cudaMalloc(&address, bytes);
  memory.reset(static_cast<std::byte*>(address));
  return error;
}

/// With unified addressing, kernels use the same pointer.
inline cudaError_t allocate(PinnedMemory& memory, std::size_t bytes) {
  void* address = nullptr;
  const cudaError_t error = cudaHostAlloc(&address, bytes, cudaHostAllocMapped);
  memory.reset(static_cast<std::byte*>(address));
  return error;
}

inline cudaError_t create_event(StreamEvent& event, unsigned flags = 0) {
  cudaEvent_t handle = nullptr;
  const cudaError_t error = cudaEventCreateWithFlags(&handle, cudaEventDisableTiming | flags);
  event.reset(handle);
  return error;
}

}  // namespace tombola::kernels::cuda
