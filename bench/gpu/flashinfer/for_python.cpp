// FlashInfer's fastest top-k, top-p route in the gpu suite, for the engine suite's ctypes.

#include "bench/gpu/flashinfer/calls.hpp"

namespace calls = tombola::bench::flashinfer_calls;

extern "C" {

const char* flashinfer_version() { return TOMBOLA_FLASHINFER_VERSION; }

int flashinfer_slab_length() { return calls::cake_slab_length(); }

/// Draws from bf16 rows, and returns a `cudaError_t`. calls.hpp gives the sizes of the buffers.
int flashinfer_draw(void* logits, int count, int length, int k, int cluster, std::uint64_t seed,
                    void* const* buffers, cudaStream_t stream) {
  const calls::Rows rows{logits, true, count, length, stream};
  auto* const temperatures = static_cast<float*>(buffers[0]);
  auto* const top_p = static_cast<float*>(buffers[1]);
  const calls::Selection best{k, buffers[2], static_cast<std::int32_t*>(buffers[3])};
  const calls::Slab slab{static_cast<float*>(buffers[4]), static_cast<std::int32_t*>(buffers[5]),
                         static_cast<std::int32_t*>(buffers[6])};
  const calls::Draw draw{.seed = seed, .tokens = static_cast<std::int32_t*>(buffers[7])};
  cudaError_t error = calls::select_in_clusters(rows, best, cluster, buffers[8]);
  if (error == cudaSuccess) error = calls::weigh_selection(rows, best, temperatures, slab);
  if (error == cudaSuccess) error = calls::cake_draw(rows, top_p, slab, draw);
  return error;
}
}
