// The kernels round the draw. slots/ has their work.

#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/slots/commit.hpp"
#include "kernels/cuda/slots/prepare.hpp"

namespace tombola::kernels::cuda {
namespace {

/// Few, so that a CTA finds room beside the forward pass's.
constexpr int step_threads = 256;
/// For a prompt, or a whole row of logits.
constexpr int bulk_threads = 512;

/// Shared memory cannot have constructors.
template <class T>
__device__ T& in_shared() {
  __shared__ alignas(T) std::byte storage[sizeof(T)];
  return *reinterpret_cast<T*>(storage);
}

template <class T>
__device__ const T& copied_to_shared(const T& pinned) {
  cta::copy(&in_shared<T>(), &pinned);
  cta::barrier();
  return in_shared<T>();
}

__global__ void __launch_bounds__(step_threads)
    prepare_listed_rows(const __grid_constant__ DeviceState state, const ListedStep step) {
  prepare_listed(state, step, copied_to_shared(step.rows[blockIdx.x]), in_shared<Scratch>());
}

__global__ void __launch_bounds__(step_threads)
    prepare_drafted_rows(const __grid_constant__ DrawLaunch launch) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();  // See `DrawGrid::starts_early`.
#endif
  prepare_drafted(launch, static_cast<std::int32_t>(blockIdx.x), in_shared<Scratch>());
}

__global__ void __launch_bounds__(bulk_threads)
    weigh_draft_rows(RowDescriptor* rows, std::int32_t vocabulary_size) {
  using Reduce = cub::BlockReduce<std::uint64_t, bulk_threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ std::uint64_t total;
  DraftRow& draft = rows[blockIdx.x].input.draft;
  if (!draft.is_logits) return;
  const DraftRow weighed = weigh_draft(draft, [&](const auto& term, const auto& join) {
    std::uint64_t mine = 0;
#pragma unroll 16
    for (auto token = static_cast<Token>(threadIdx.x); token < vocabulary_size;
         token += bulk_threads) {
      mine = join(mine, term(token));
    }
    __syncthreads();
    mine = Reduce(storage).Reduce(mine, join);
    if (threadIdx.x == 0) total = mine;
    __syncthreads();
    return total;
  });
  if (threadIdx.x == 0) draft = weighed;
}

__global__ void __launch_bounds__(step_threads)
    commit_slots(const __grid_constant__ DeviceState state) {
  const std::int32_t slot = state.stepped[blockIdx.x];
  if (slot >= 0) commit(state, slot, in_shared<Scratch>());
}

__global__ void __launch_bounds__(bulk_threads)
    update_slots(const __grid_constant__ DeviceState state, const SlotUpdate* updates,
                 const std::uint32_t* words) {
  apply_update(state, copied_to_shared(updates[blockIdx.x]), words, in_shared<Scratch>());
}

__global__ void __launch_bounds__(step_threads)
    export_tokens(const __grid_constant__ DeviceState state, std::int32_t slot, std::int32_t first,
                  SlotExport* out) {
  export_slot(state, slot, first, *out);
}

template <class Kernel, class... Arguments>
cudaError_t start(Kernel kernel, int ctas, int threads, cudaStream_t stream,
                  const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(ctas);
  config.blockDim = dim3(threads);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <class... Kernels>
cudaError_t load(Kernels... kernels) {
  cudaFuncAttributes attributes{};
  cudaError_t error = cudaSuccess;
  ((error = error != cudaSuccess ? error : cudaFuncGetAttributes(&attributes, kernels)), ...);
  return error;
}

}  // namespace

cudaError_t prepare_slots() {
  // A multiprocessor must be idle to change its share of shared memory, which would keep the draw
  // from starting beside this kernel.
  const cudaError_t error =
      cudaFuncSetAttribute(prepare_drafted_rows, cudaFuncAttributePreferredSharedMemoryCarveout,
                           cudaSharedmemCarveoutMaxShared);
  if (error != cudaSuccess) return error;
  return load(prepare_listed_rows, prepare_drafted_rows, weigh_draft_rows, commit_slots,
              update_slots, export_tokens);
}

cudaError_t launch_prepare(const DeviceState& state, const ListedStep& step, cudaStream_t stream) {
  return start(prepare_listed_rows, step.count, step_threads, stream, state, step);
}

cudaError_t launch_prepare(const DrawLaunch& launch, cudaStream_t stream) {
  const cudaError_t error =
      start(prepare_drafted_rows, launch.positions, step_threads, stream, launch);
  if (error != cudaSuccess || launch.arrays.draft_logits == nullptr) return error;
  return start(weigh_draft_rows, launch.positions, bulk_threads, stream, launch.state.rows,
               launch.state.vocabulary_size);
}

cudaError_t launch_commit(const DeviceState& state, std::int32_t entries, cudaStream_t stream) {
  return start(commit_slots, entries, step_threads, stream, state);
}

cudaError_t launch_updates(const DeviceState& state, const SlotUpdate* updates, std::int32_t count,
                           const std::uint32_t* words, cudaStream_t stream) {
  return start(update_slots, count, bulk_threads, stream, state, updates, words);
}

cudaError_t launch_export(const DeviceState& state, std::int32_t slot, std::int32_t first,
                          SlotExport* out, cudaStream_t stream) {
  return start(export_tokens, 1, step_threads, stream, state, slot, first, out);
}

}  // namespace tombola::kernels::cuda
