// The kernel that writes edits into a host's logits.

#include <cuda_bf16.h>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/scan/vec8.cuh"
#include "kernels/cuda/warp.cuh"

namespace tombola::kernels::cuda {
namespace {

constexpr int threads = 128;

/// Rounds to nearest, except that a finite logit stays finite.
__device__ void write_logit(const RowSource& row, Token token, float logit) {
  void* const logits = const_cast<void*>(row.logits);
  const auto within = [&](float most) {
    return logit == -infinity ? logit : clamped(logit, -most, most);
  };
  switch (row.dtype) {
    case DType::f32: static_cast<float*>(logits)[token] = logit; break;
    case DType::f16: static_cast<__half*>(logits)[token] = __float2half_rn(within(65504)); break;
    case DType::bf16:
      static_cast<__nv_bfloat16*>(logits)[token] = __float2bfloat16_rn(within(0x1.fep127F));
      break;
  }
}

__global__ void __launch_bounds__(threads) edit_rows(const RowDescriptor* rows) {
  const RowSource row = rows[blockIdx.x].scan.row;
  const int index = static_cast<int>(blockIdx.y * threads + threadIdx.x);
  if (row.is_unedited() || index * vec_size >= row.size) return;
  const Vec8 before = read_unedited(row, index);
  const Vec8 after = read_vec(row, index);
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    const float logit = min_or_nan(before.logits[i], FLT_MAX);
    if (after.logits[i] < logit || after.logits[i] > logit) {
      write_logit(row, index * vec_size + i, after.logits[i]);
    }
  }
}

}  // namespace

cudaError_t prepare_edits() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, edit_rows);
}

cudaError_t launch_edit_in_place(const DeviceState& state, std::int32_t rows, cudaStream_t stream) {
  constexpr int tokens_per_cta = threads * vec_size;
  const int pieces = (state.vocabulary_size + tokens_per_cta - 1) / tokens_per_cta;
  const cudaLaunchConfig_t config{
      .gridDim = dim3(rows, pieces), .blockDim = dim3(threads), .stream = stream};
  return cudaLaunchKernelEx(&config, edit_rows, state.rows);
}

}  // namespace tombola::kernels::cuda
