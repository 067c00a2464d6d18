#include "kernels/cuda/cluster_row.cuh"
#include "kernels/draw.hpp"

namespace tombola::kernels::cuda {
namespace {

/// The most that a block gets on sm_86, sm_89 and sm_120. It fits a vocabulary of 262,144.
constexpr std::size_t max_shared_bytes = std::size_t{99} * 1024;

/// The lead's part for one chain, whose first row is in `workspace().orders`.
__device__ void draw_chain(const StepOnDevice& step, Summary summary) {
  RowOrders& orders = workspace().orders;
  while (true) {
    ClusterRow row(summary);
    const DrawResult result = draw(row, orders.input, orders.top);
    std::int32_t next = orders.next;
    if (lane() == 0) {
      *orders.result = result;
      if (orders.token_out != nullptr) *orders.token_out = result.code == Code::ok ? result.token : 0;
    }
    __syncwarp();
    if (next == RowOrders::end_of_chain) return;
    if (!result.accepted || result.code != Code::ok) {
      for (; next != RowOrders::end_of_chain; next = step.rows[next].next) {
        if (Token* out = step.rows[next].token_out; out != nullptr && lane() == 0) *out = 0;
      }
      return;
    }
    warp_copy(orders, step.rows[next]);
    __syncwarp();
    if (lane() == 0) orders.input.feedback = result.feedback;
    change_slot(orders.source.slot, orders.changes, lane(), warp_size);
    __threadfence();
    __syncwarp();
  }
}

__global__ void __launch_bounds__(block_threads, 2) draw_rows(const StepOnDevice step) {
  const int cluster = static_cast<int>(blockIdx.x) / cluster_size();
  std::byte* const overflow_summary =
      step.summaries != nullptr ? step.summaries + cluster * Summary::bytes(step.vocabulary_size)
                                : nullptr;
  if (cluster_rank() != 0 || warp_index() < crew_warps) {
    serve(overflow_summary, step.vocabulary_size);
    return;
  }
  const Summary summary = Summary::at(
      overflow_summary != nullptr ? overflow_summary : reinterpret_cast<std::byte*>(&workspace() + 1),
      step.vocabulary_size);
  // The first orders are read before the count is known, so that the two loads overlap.
  const std::int32_t chain_count = *step.chain_count;
  warp_copy(workspace().orders, step.rows[cluster]);
  const int clusters = static_cast<int>(gridDim.x) / cluster_size();
  for (int chain = cluster; chain < chain_count; chain += clusters) {
    if (chain != cluster) warp_copy(workspace().orders, step.rows[chain]);
    __syncwarp();
    draw_chain(step, summary);
  }
  run_pass(PassKind::finish, true);
}

std::size_t shared_bytes(std::int32_t vocabulary_size) {
  return sizeof(Workspace) + Summary::bytes(vocabulary_size) -
         summary_overflow_bytes(vocabulary_size);
}

cudaLaunchConfig_t launch_config(std::int32_t vocabulary_size, int clusters, int cluster_size,
                                 cudaLaunchAttribute& attribute) {
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(cluster_size), 1, 1};
  return {.gridDim = dim3(clusters * cluster_size),
          .blockDim = dim3(block_threads),
          .dynamicSmemBytes = shared_bytes(vocabulary_size),
          .attrs = &attribute,
          .numAttrs = cluster_size > 1 ? 1U : 0U};
}

}  // namespace

std::size_t summary_overflow_bytes(std::int32_t vocabulary_size) {
  const std::size_t bytes = Summary::bytes(vocabulary_size);
  return sizeof(Workspace) + bytes > max_shared_bytes ? bytes : 0;
}

cudaError_t prepare_draw(bool clusters) {
  const cudaError_t error = cudaFuncSetAttribute(
      draw_rows, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(max_shared_bytes));
  if (error != cudaSuccess || !clusters) return error;
  return cudaFuncSetAttribute(draw_rows, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
}

int resident_clusters(std::int32_t vocabulary_size, int cluster_size) {
  // Code compiled for an older GPU knows nothing of clusters, wherever it runs.
  cudaFuncAttributes function{};
  if (cudaFuncGetAttributes(&function, draw_rows) != cudaSuccess || function.ptxVersion < 90) {
    return 0;
  }
  cudaLaunchAttribute attribute{};
  const cudaLaunchConfig_t config = launch_config(vocabulary_size, 1, cluster_size, attribute);
  int clusters = 0;
  if (cudaOccupancyMaxActiveClusters(&clusters, draw_rows, &config) == cudaSuccess) return clusters;
  cudaGetLastError();
  return 0;
}

cudaError_t launch_draw(const StepOnDevice& step, int clusters, int cluster_size,
                        cudaStream_t stream) {
  cudaLaunchAttribute attribute{};
  cudaLaunchConfig_t config = launch_config(step.vocabulary_size, clusters, cluster_size, attribute);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, draw_rows, step);
}

}  // namespace tombola::kernels::cuda
