#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tombola {

enum class DType : std::uint8_t { f32, f16, bf16 };

constexpr std::size_t size_in_bytes(DType dtype) { return dtype == DType::f32 ? 4 : 2; }

enum class Memory : std::uint8_t { host, device };

/// A borrowed, read-only view of a batch of rows: `data` with a stride, or a pointer per row.
struct Logits {
  const void* data = nullptr;
  std::int32_t rows = 0;
  std::int64_t row_stride = 0;  ///< In elements. 0 means the vocabulary's size.
  /// Replaces the three fields above. The list itself is always in host memory.
  std::span<const void* const> row_pointers;
  DType dtype = DType::f32;
  Memory memory = Memory::host;
  void* stream = nullptr;  ///< The `cudaStream_t` on which device logits are produced.
};

}  // namespace tombola
