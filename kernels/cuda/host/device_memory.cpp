#include "kernels/cuda/host/device_memory.hpp"

#include <algorithm>

#include "protocol/failure.hpp"

namespace tombola::kernels::cuda {

Result<DeviceState> allocate_state(const DeviceOptions& options, cudaStream_t stream,
                                   DeviceMemory& memory) {
  const auto bytes = static_cast<std::size_t>(device_bytes(options));
  if (Status status = status_of(allocate(memory, bytes), "allocating device memory");
      !status.ok()) {
    status.message += " (" + std::to_string(bytes >> 20) +
                      " MiB for this max_sequences, max_device_rows and max_device_tokens)";
    return status;
  }
  const MemoryLayout layout(options, memory.get());
  const std::vector<std::byte> text = packed_text(options.text);
  cudaError_t error = cudaMemsetAsync(memory.get(), 0, layout.zeroed_bytes, stream);
  if (error == cudaSuccess) {
    error = cudaMemcpyAsync(const_cast<std::uint32_t*>(layout.state.text_starts), text.data(),
                            text.size(), cudaMemcpyHostToDevice, stream);
  }
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  if (error != cudaSuccess) return status_of(error, "clearing device memory");
  return layout.state;
}

std::byte* PinnedBuffer::reserve(std::size_t bytes) {
  if (bytes > capacity_ || memory_.empty()) {
    const std::size_t capacity = std::max(bytes, 2 * capacity_);
    PinnedMemory larger;
    Status status = status_of(allocate(larger, capacity), "allocating pinned memory");
    if (!status.ok()) throw Failure(std::move(status));
    memory_.push_back(std::move(larger));
    capacity_ = capacity;
  }
  return memory_.back().get();
}

Status PinnedBuffers::create(const DeviceOptions& options) {
  constexpr std::size_t room_for_a_prompt = std::size_t{64} << 10;
  constexpr std::size_t array_bytes_per_row = 5 * sizeof(std::int64_t);
  constexpr std::size_t listed_bytes_per_row = sizeof(ListedRow) + sizeof(DrawResult) + 8;
  for (PinnedBuffer& buffer : buffers_) {
    cudaError_t error = create_event(buffer.done);
    if (error == cudaSuccess) error = create_event(buffer.alarm, cudaEventBlockingSync);
    if (error != cudaSuccess) return status_of(error, "creating an event");
    // The first are taken first, so a steady listed step finds one of those.
    const bool lists = index_of(buffer) <= DeviceBackend::max_steps_in_flight;
    buffer.reserve(room_for_a_prompt +
                   options.max_rows * (lists ? listed_bytes_per_row : array_bytes_per_row));
  }
  return {};
}

/// Taking the first that is free keeps few buffers warm, and lets only those grow.
PinnedBuffer& PinnedBuffers::take() {
  // The device finishes with them in the order of their serials, so one that is busy tells of more.
  PinnedBuffer* oldest_busy = nullptr;
  PinnedBuffer* chosen = nullptr;
  for (PinnedBuffer& buffer : buffers_) {
    if (buffer.held || (oldest_busy != nullptr && buffer.serial > oldest_busy->serial)) continue;
    if (cudaEventQuery(buffer.done.get()) != cudaErrorNotReady) {
      chosen = &buffer;
      break;
    }
    oldest_busy = &buffer;
  }
  if (chosen == nullptr) {
    chosen = oldest_busy;
    cudaEventSynchronize(chosen->done.get());  // NOLINT(clang-analyzer-core.CallAndMessage)
  }
  chosen->serial = ++taken_;
  return *chosen;
}

int PinnedBuffers::held_count() const {
  return static_cast<int>(std::ranges::count(buffers_, true, &PinnedBuffer::held));
}

}  // namespace tombola::kernels::cuda
