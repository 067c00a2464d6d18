#include <cuda_bf16.h>

#include <cmath>

#include "bench/gpu/flashinfer/calls.hpp"

namespace tombola::bench::flashinfer_calls {
namespace {

constexpr int widen_threads = 256;
constexpr int warp_size = 32;

template <class T>
struct alignas(16) Pack {
  T values[length_multiple];
};

template <class T>
__global__ void widen_kernel(const Pack<T>* rows, int packs, const float* temperatures,
                             Pack<float>* out) {
  const int column = blockIdx.x * widen_threads + threadIdx.x;
  if (column >= packs) return;
  const std::size_t index = std::size_t{blockIdx.y} * packs + column;
  const Pack<T> narrow = rows[index];
  const float scale = temperatures != nullptr ? 1 / temperatures[blockIdx.y] : 1;
  Pack<float> wide;
  for (int i = 0; i < length_multiple; ++i) {
    wide.values[i] = static_cast<float>(narrow.values[i]) * scale;
  }
  out[index] = wide;
}

/// A warp for each row. The weights need no total, since Cake's draw normalises them.
template <class T>
__global__ void weigh_kernel(Selection selection, const float* temperatures, Slab slab,
                             int slab_length) {
  constexpr int per_lane = max_selection / warp_size;
  const int row = blockIdx.x;
  const float scale = 1 / temperatures[row];
  float logits[per_lane];
  int ids[per_lane];
  float best = -INFINITY;
  for (int i = 0; i < per_lane; ++i) {
    const int index = row * selection.k + min(i * warp_size + int(threadIdx.x), selection.k - 1);
    logits[i] = static_cast<const T*>(selection.values)[index];
    ids[i] = selection.ids[index];
    best = fmaxf(best, logits[i]);
  }
  for (int step = 1; step < warp_size; step *= 2) {
    best = fmaxf(best, __shfl_xor_sync(~0U, best, step));
  }
  for (int i = 0; i < per_lane; ++i) {
    const int index = row * slab_length + i * warp_size + threadIdx.x;
    slab.weights[index] = expf((logits[i] - best) * scale);
    slab.ids[index] = ids[i];
  }
  if (threadIdx.x == 0) slab.counts[row] = selection.k;
}

template <class T>
cudaError_t launch_widen(const Rows& rows, const float* temperatures, float* out) {
  const int packs = rows.length / length_multiple;
  const dim3 grid((packs + widen_threads - 1) / widen_threads, rows.count);
  widen_kernel<<<grid, widen_threads, 0, rows.stream>>>(static_cast<const Pack<T>*>(rows.data),
                                                        packs, temperatures,
                                                        reinterpret_cast<Pack<float>*>(out));
  return cudaGetLastError();
}

}  // namespace

cudaError_t widen(const Rows& rows, const float* temperatures, float* out) {
  return rows.bf16 ? launch_widen<nv_bfloat16>(rows, temperatures, out)
                   : launch_widen<float>(rows, temperatures, out);
}

cudaError_t weigh_selection(const Rows& rows, const Selection& selection, const float* temperatures,
                            const Slab& slab) {
  if (selection.k > max_selection) return cudaErrorInvalidValue;
  const auto kernel = rows.bf16 ? weigh_kernel<nv_bfloat16> : weigh_kernel<float>;
  kernel<<<rows.count, warp_size, 0, rows.stream>>>(selection, temperatures, slab,
                                                    cake_slab_length());
  return cudaGetLastError();
}

}  // namespace tombola::bench::flashinfer_calls
