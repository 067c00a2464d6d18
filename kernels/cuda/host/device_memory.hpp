#pragma once

// A back end's memory: one allocation on the device, and pinned buffers for the calls in flight.

#include <array>
#include <vector>

#include "kernels/cuda/host/resources.hpp"
#include "kernels/cuda/host/staging.hpp"

namespace tombola::kernels::cuda {

/// Allocates and clears it, and uploads the vocabulary's text.
Result<DeviceState> allocate_state(const DeviceOptions& options, cudaStream_t stream,
                                   DeviceMemory& memory);

/// The pinned memory of one call.
class PinnedBuffer {
 public:
  /// Calls `lay_out(allocator)` once to measure, and again to write. The memory grows if it must,
  /// as when long prompts join. A failure is thrown.
  template <class LayOut>
  auto fill(const LayOut& lay_out) {
    BumpAllocator measure;
    lay_out(measure);
    BumpAllocator allocator(reserve(measure.bytes()));
    return lay_out(allocator);
  }

  std::byte* reserve(std::size_t bytes);

  StagedStep step;
  StreamEvent done;   ///< Follows the device's last use of the memory.
  StreamEvent alarm;  ///< Follows `done`, and wakes a sleeping thread.
  bool held = false;  ///< By a ticket.
  std::uint64_t serial = 0;

 private:
  /// The last is in use. The others are kept, because freeing one would wait for the device.
  std::vector<PinnedMemory> memory_;
  std::size_t capacity_ = 0;
};

class PinnedBuffers {
 public:
  /// Besides the listed steps, this many calls can be in flight before one has to wait.
  static constexpr int spare = 16;

  /// Makes room for steady steps of the largest size.
  Status create(const DeviceOptions& options);

  /// One that no ticket holds and that the device has finished with.
  PinnedBuffer& take();

  int held_count() const;
  int index_of(const PinnedBuffer& buffer) const {
    return static_cast<int>(&buffer - buffers_.data());
  }
  PinnedBuffer& at(int index) { return buffers_.at(index); }
  const PinnedBuffer& at(int index) const { return buffers_.at(index); }

 private:
  std::array<PinnedBuffer, DeviceBackend::max_steps_in_flight + spare> buffers_;
  std::uint64_t taken_ = 0;
};

}  // namespace tombola::kernels::cuda
