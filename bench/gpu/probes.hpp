#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace tombola::bench {

/// Reads device memory once and does nothing with it. A thread has 1, 2, 4 or 8 loads of 16 bytes
/// in flight; a ragged end is left out.
cudaError_t launch_read(const void* data, std::size_t bytes, int loads, cudaStream_t stream);

/// Writes the device's clock, in nanoseconds, once all that came before has finished.
cudaError_t launch_stamp(std::uint64_t* time_ns, cudaStream_t stream);

}  // namespace tombola::bench
