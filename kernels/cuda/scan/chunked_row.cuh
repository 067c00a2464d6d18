#pragma once

// A row at any address, seen as the aligned chunks of 16 bytes that hold it.

#include "kernels/cuda/scan/packed.cuh"
#include "kernels/cuda/warp.cuh"

namespace tombola::kernels::cuda {

struct ChunkedRow {
  const uint4* chunks;
  int skipped_bytes;  ///< Of the first chunk, before the row starts.
  int end_bytes;      ///< Where the row ends, from the start of the first chunk.

  static __device__ ChunkedRow of(const void* logits, int size, DType dtype) {
    const auto address = reinterpret_cast<std::uintptr_t>(logits);
    const auto skipped = static_cast<int>(address % sizeof(uint4));
    return {reinterpret_cast<const uint4*>(address - skipped), skipped,
            skipped + size * static_cast<int>(size_in_bytes(dtype))};
  }

  /// Has the warp start some bytes of the row on their way to L2. They may lie past its end.
  __device__ void prefetch_bytes(int offset, int bytes) const {
    const int length = min((end_bytes & ~15) - offset, bytes);
    const auto* const from = reinterpret_cast<const std::byte*>(chunks) + offset;
#if __CUDA_ARCH__ >= 900
    if (length > 0 && lane() == 0) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(length));
    }
#else
    for (int at = lane() * sector_bytes; at < length; at += warp_size * sector_bytes) {
      prefetch(from + at);
    }
#endif
  }

  /// The chunk in which the row ends, read no further than that and filled up with `filler`.
  __device__ uint4 last_chunk(unsigned filler) const {
    const auto* const from = reinterpret_cast<const unsigned*>(chunks + end_bytes / 16);
    const auto word = [&](int i) {
      const int bytes = end_bytes % 16 - 4 * i;
      if (bytes >= 4) return __ldca(from + i);
      if (bytes < 2) return filler;
      return __ldca(reinterpret_cast<const unsigned short*>(from + i)) | (filler & 0xFFFF0000);
    };
    return {word(0), word(1), word(2), word(3)};
  }
};

}  // namespace tombola::kernels::cuda
