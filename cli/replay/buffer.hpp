#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "tombola/logits.hpp"

namespace tombola::cli {

/// Zeroed bytes in host or device memory. Throws `std::runtime_error` if CUDA fails.
class Buffer {
 public:
  Buffer(Memory memory, std::size_t size);

  std::byte* data() const { return data_.get(); }

  /// Both are complete when they return.
  void write(std::size_t offset, std::span<const std::byte> bytes);
  void read(std::size_t offset, std::span<std::byte> bytes) const;

 private:
  struct Free {
    Memory memory;
    void operator()(std::byte* data) const;
  };

  void copy(void* to, const void* from, std::size_t size) const;

  std::unique_ptr<std::byte, Free> data_;
};

}  // namespace tombola::cli
