#pragma once

// The few calls that need CUDA's driver API. They are looked up at run time, so that a CUDA build
// starts on a machine with no driver.

#include <cuda.h>

#include <cstdint>

#include "kernels/cuda/host/resources.hpp"

namespace tombola::kernels::cuda {

/// A reference to a device's primary context, which is the one that the runtime API uses.
class PrimaryContext {
 public:
  PrimaryContext() = default;
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  Status retain(int device);
  CUcontext get() const { return context_; }

 private:
  CUcontext context_ = nullptr;
  CUdevice device_ = 0;
};

/// Surrounds every use of CUDA, and leaves the thread as it found it.
///
/// `cudaSetDevice` would replace a context that the host has made current, and setting the device
/// back would make a context on GPU 0 for a thread that had none. So the context is pushed and
/// popped. The thread's capture mode is relaxed meanwhile, or else a query or a free would spoil a
/// graph that any thread of the host is capturing.
class ContextScope {
 public:
  explicit ContextScope(const PrimaryContext& context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Whether the stream is a green context's, whose few multiprocessors may hold no cluster.
bool is_green(cudaStream_t stream);

struct PointerFacts {
  enum class Place : std::uint8_t { pageable, pinned, device, managed };

  Place place = Place::pageable;
  int device = 0;
  std::uintptr_t base = 0;  ///< The mapped range that holds the pointer.
  std::size_t bytes = 0;
};

Result<PointerFacts> facts_of(const void* pointer);

}  // namespace tombola::kernels::cuda
