// tools/flashinfer_headers.py writes this header: the kernels that FlashInfer's planner picks for
// the benchmark's shapes on Hopper, with their launch settings.
#include <cake_kernels.cuh>

#include "bench/gpu/flashinfer/calls.hpp"

namespace tombola::bench::flashinfer_calls {
namespace {

constexpr int per_row = 2;  // Cake's word for a parameter that is an array.
constexpr int no_renormalised_output = 0;

using Kernel = void (*)(float*, int*, float*, int*, int*, int, int, int, float*, int*, float*,
                        float, int, unsigned, unsigned, unsigned, unsigned, int, int);

struct Launch {
  int length;
  int count;
  Kernel kernel;
  int cluster;
  int threads;
  int shared_bytes;
  int flags;
};

const Launch* find_launch(const Rows& rows) {
#define LAUNCH(...) {__VA_ARGS__},
  static const Launch launches[] = {CAKE_LAUNCHES(LAUNCH)};
#undef LAUNCH
  for (const Launch& launch : launches) {
    if (launch.length == rows.length && launch.count == rows.count) return &launch;
  }
  return nullptr;
}

}  // namespace

int cake_slab_length() { return CAKE_SLAB; }

bool cake_is_planned(const Rows& rows) { return find_launch(rows) != nullptr; }

cudaError_t cake_top_k_top_p(const Rows& probabilities, std::int32_t* top_k, float* top_p,
                             const Slab& slab, const Draw& draw) {
  const Launch* launch = find_launch(probabilities);
  if (launch == nullptr) return cudaErrorNotSupported;
  const cudaError_t status = cudaFuncSetAttribute(
      launch->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, launch->shared_bytes);
  if (status != cudaSuccess) return status;
  cudaLaunchConfig_t config = {};
  config.gridDim = probabilities.count * launch->cluster;
  config.blockDim = launch->threads;
  config.dynamicSmemBytes = launch->shared_bytes;
  config.stream = probabilities.stream;
  return cudaLaunchKernelEx(
      &config, launch->kernel, static_cast<float*>(probabilities.data), top_k, slab.weights,
      slab.ids, slab.counts, probabilities.length, 0, per_row, top_p, draw.tokens, slab.weights,
      0.0F, per_row, static_cast<unsigned>(draw.seed), static_cast<unsigned>(draw.seed >> 32), 0U,
      0U, no_renormalised_output, launch->flags);
}

cudaError_t cake_draw(const Rows& rows, float* top_p, const Slab& slab, const Draw& draw) {
  cudaLaunchAttribute dependent_launch = {};
  dependent_launch.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  dependent_launch.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = rows.count;
  config.blockDim = CAKE_DRAW_THREADS;
  config.dynamicSmemBytes = CAKE_DRAW_SHARED_BYTES;
  config.stream = rows.stream;
  config.attrs = &dependent_launch;
  config.numAttrs = 1;
  return cudaLaunchKernelEx(&config, CAKE_DRAW_KERNEL, slab.weights, slab.ids, slab.counts, top_p,
                            draw.tokens, slab.weights, 0.0F, per_row,
                            static_cast<unsigned>(draw.seed),
                            static_cast<unsigned>(draw.seed >> 32), 0U, 0U, no_renormalised_output);
}

}  // namespace tombola::bench::flashinfer_calls
