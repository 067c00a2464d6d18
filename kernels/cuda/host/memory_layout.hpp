#pragma once

// Where everything lies in a back end's one allocation of device memory.

#include <vector>

#include "kernels/cuda/host/device_backend.hpp"
#include "kernels/cuda/slots/state.hpp"

namespace tombola::kernels::cuda {

/// Lays arrays out one after another. With no memory it only measures them.
class BumpAllocator {
 public:
  explicit BumpAllocator(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(std::size_t count) {
    constexpr std::size_t alignment = 32;  // A sector of the GPU's caches.
    const std::size_t offset = bytes_;
    bytes_ += (count * sizeof(T) + alignment - 1) / alignment * alignment;
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + offset) : nullptr;
  }

  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  std::size_t bytes_ = 0;
};

struct MemoryLayout {
  /// With no memory it only measures.
  MemoryLayout(const DeviceOptions& options, std::byte* memory);

  DeviceState state;             ///< `summaries` is set if any GPU would need it.
  std::size_t zeroed_bytes = 0;  ///< These, at the start, must be cleared.
  std::size_t bytes = 0;
};

/// What goes to `DeviceState::text_starts`, with `DeviceState::text` right behind it.
std::vector<std::byte> packed_text(std::span<const std::string> text);

}  // namespace tombola::kernels::cuda
