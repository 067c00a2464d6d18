// The kernels that write edits: into the slots, beside the forward pass, and into a host's logits.

#include <cuda_bf16.h>

#include "kernels/cuda/scan/vec8.cuh"
#include "kernels/cuda/warp.cuh"

namespace tombola::kernels::cuda {
namespace {

/// Small, so that a CTA finds room beside the forward pass's.
constexpr int threads = 128;

/// A CTA for each row.
__global__ void __launch_bounds__(threads)
    upload_rows(const StepOnDevice step, const StagedRow* staged_rows, std::int32_t chain_count) {
  __shared__ alignas(StagedRow) std::byte storage[sizeof(StagedRow)];
  auto& staged = *reinterpret_cast<StagedRow*>(storage);
  const int thread = static_cast<int>(threadIdx.x);
  if (thread < warp_size) set_word(staged, word_of(staged_rows[blockIdx.x]));
  __syncthreads();
  if (thread < warp_size) set_word(step.rows[blockIdx.x], word_of(staged.descriptor));
  if (thread == 0 && blockIdx.x == 0) *step.chain_count = chain_count;

  const RowSource& source = staged.descriptor.scan.row;
  const auto words = static_cast<int>(mask_words(step.vocabulary_size));
  if (staged.mask != nullptr) {
    const std::uint32_t* __restrict__ from = staged.mask;
    auto* __restrict__ to = const_cast<std::uint32_t*>(source.mask);
#pragma unroll 8
    for (int word = thread; word < words; word += threads) to[word] = from[word];
  }
  if (static_cast<std::int32_t>(blockIdx.x) >= chain_count) return;
  if (staged.clear_slot) {
    for (int word = thread; word < words; word += threads) source.slot.marked[word] = 0;
    __syncthreads();
  }
  change_slot(source.slot, staged.descriptor.changes, thread, threads);
}

/// Rounds to nearest, except that a finite logit stays finite.
__device__ void store_logit(const RowSource& row, Token token, float logit) {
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

__global__ void __launch_bounds__(threads) edit_rows(const StepOnDevice step) {
  const RowDescriptor& descriptor = step.rows[blockIdx.x];
  const RowSource row = descriptor.scan.row;
  const int index = static_cast<int>(blockIdx.y * threads + threadIdx.x);
  if (index == 0) *descriptor.result = {};
  if (row.is_unedited() || index * vec_size >= row.size) return;
  const Vec8 before = read_unedited(row, index);
  const Vec8 after = read_vec(row, index);
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    const float logit = min_or_nan(before.logits[i], FLT_MAX);
    if (after.logits[i] < logit || after.logits[i] > logit) {
      store_logit(row, index * vec_size + i, after.logits[i]);
    }
  }
}

}  // namespace

cudaError_t prepare_edits() {
  cudaFuncAttributes attributes{};
  const cudaError_t error = cudaFuncGetAttributes(&attributes, upload_rows);
  return error != cudaSuccess ? error : cudaFuncGetAttributes(&attributes, edit_rows);
}

cudaError_t launch_upload(const StepOnDevice& step, const StagedRow* rows, std::int32_t row_count,
                          std::int32_t chain_count, cudaStream_t stream) {
  const cudaLaunchConfig_t config{
      .gridDim = dim3(row_count), .blockDim = dim3(threads), .stream = stream};
  return cudaLaunchKernelEx(&config, upload_rows, step, rows, chain_count);
}

cudaError_t launch_edit_in_place(const StepOnDevice& step, std::int32_t row_count,
                                 cudaStream_t stream) {
  constexpr int tokens_per_cta = threads * vec_size;
  const int pieces = (step.vocabulary_size + tokens_per_cta - 1) / tokens_per_cta;
  const cudaLaunchConfig_t config{
      .gridDim = dim3(row_count, pieces), .blockDim = dim3(threads), .stream = stream};
  return cudaLaunchKernelEx(&config, edit_rows, step);
}

}  // namespace tombola::kernels::cuda
