#include "kernels/cuda/cluster_row.cuh"
#include "kernels/draw.hpp"

namespace tombola::kernels::cuda {
namespace {

/// The result goes as one store, since each crosses the bus by itself.
__device__ void deliver(const RowOrders& orders, const DrawResult& result) {
  const auto words = same_bits<std::array<uint2, sizeof(DrawResult) / sizeof(uint2)>>(result);
  if (lane() == 0 && orders.token_out != nullptr) {
    *orders.token_out = result.code == Code::ok ? result.token : 0;
  }
  uint2 mine = words[0];
#pragma unroll
  for (int i = 1; i < static_cast<int>(words.size()); ++i) mine = lane() == i ? words[i] : mine;
  if (lane() < static_cast<int>(words.size()))
    __stwt(reinterpret_cast<uint2*>(orders.result) + lane(), mine);
}

/// Runs one chain, whose first row is in `workspace().orders` and is being scanned. If it is the
/// cluster's last, the crew is let go before the result starts its slow way to the host.
__device__ void draw_chain(const StepOnDevice& step, bool last_chain) {
  RowOrders& orders = workspace().orders;
  while (true) {
    ClusterRow row;
    const DrawResult result = draw(row, orders.input, orders.top);
    std::int32_t next = orders.next;
    const bool goes_on =
        next != RowOrders::end_of_chain && result.accepted && result.code == Code::ok;
    if (last_chain && !goes_on) dismiss_crew();
    deliver(orders, result);
    __syncwarp();
    if (!goes_on) {
      for (; next != RowOrders::end_of_chain; next = step.rows[next].next) {
        if (Token* out = step.rows[next].token_out; out != nullptr && lane() == 0) *out = 0;
      }
      return;
    }
    load_orders(step.rows[next]);
    if (lane() == 0) orders.input.feedback = result.feedback;
    change_slot(orders.scan.row.slot, orders.changes, lane(), warp_size);
    __threadfence();
    begin_pass(PassKind::scan, true);
  }
}

__global__ void __launch_bounds__(block_threads, 2) draw_rows(const StepOnDevice step) {
  const bool spare_warp = warp_index() == crew_warps;
  const int cluster = cluster_index();
  announce_start();
  // Every block reads the first orders itself, and before it knows that they count: nothing but
  // this one load stands between the launch and the scan.
  const std::int32_t chain_count = *step.chain_count;
  if (spare_warp) {
    load_orders(step.rows[cluster]);
    if (lane() == 0) {
      workspace().pass.kind = PassKind::scan;
      workspace().pass.whole_cluster = cluster_size() > 1;
      workspace().overflow_summary =
          step.summaries != nullptr
              ? step.summaries + cluster * Summary::bytes(step.vocabulary_size)
              : nullptr;
    }
  }
  wait_for_cluster();
  __syncthreads();
  if (cluster >= chain_count) return;
  if (!spare_warp) {
    serve();
  } else if (cluster_rank() == 0) {
    for (int chain = cluster;;) {
      chain += cluster_count();
      draw_chain(step, chain >= chain_count);
      if (chain >= chain_count) break;
      load_orders(step.rows[chain]);
      begin_pass(PassKind::scan, true);
    }
    if (cluster_size() > 1) wait_for_cluster();
  }
}

/// Two blocks of this size share one of Hopper's multiprocessors. It fits a vocabulary of 262,144.
int max_shared_bytes() {
  constexpr int most_useful = 113 * 1024;
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return smaller(bytes, most_useful);
}

cudaLaunchConfig_t launch_config(const StepOnDevice& step, int clusters, int cluster_size,
                                 cudaLaunchAttribute& attribute) {
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(cluster_size), 1, 1};
  return {
      .gridDim = dim3(clusters * cluster_size),
      .blockDim = dim3(block_threads),
      .dynamicSmemBytes = sizeof(Workspace) +
                          (step.summaries != nullptr ? 0 : Summary::bytes(step.vocabulary_size)),
      .attrs = &attribute,
      .numAttrs = cluster_size > 1 ? 1U : 0U};
}

}  // namespace

std::size_t summary_overflow_bytes(std::int32_t vocabulary_size) {
  const std::size_t bytes = Summary::bytes(vocabulary_size);
  return sizeof(Workspace) + bytes > static_cast<std::size_t>(max_shared_bytes()) ? bytes : 0;
}

cudaError_t prepare_draw(bool clusters) {
  const cudaError_t error = cudaFuncSetAttribute(
      draw_rows, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes());
  if (error != cudaSuccess || !clusters) return error;
  return cudaFuncSetAttribute(draw_rows, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
}

int resident_clusters(const StepOnDevice& step, int cluster_size) {
  // Code compiled for an older GPU knows nothing of clusters, wherever it runs.
  cudaFuncAttributes function{};
  if (cudaFuncGetAttributes(&function, draw_rows) != cudaSuccess || function.ptxVersion < 90) {
    return 0;
  }
  cudaLaunchAttribute attribute{};
  const cudaLaunchConfig_t config = launch_config(step, 1, cluster_size, attribute);
  int clusters = 0;
  if (cudaOccupancyMaxActiveClusters(&clusters, draw_rows, &config) == cudaSuccess) return clusters;
  cudaGetLastError();
  return 0;
}

cudaError_t launch_draw(const StepOnDevice& step, int clusters, int cluster_size,
                        cudaStream_t stream) {
  cudaLaunchAttribute attribute{};
  cudaLaunchConfig_t config = launch_config(step, clusters, cluster_size, attribute);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, draw_rows, step);
}

}  // namespace tombola::kernels::cuda
