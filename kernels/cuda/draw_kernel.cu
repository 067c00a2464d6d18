#include "kernels/cuda/fast_path.cuh"
#include "kernels/cuda/select/cluster_row.cuh"
#include "kernels/stages/draw.hpp"

namespace tombola::kernels::cuda {
namespace {

/// Writes a row's result for the host, as one store, since each store crosses the bus by itself.
__device__ void deliver(const RowDescriptor& descriptor, const DrawResult& result) {
  const auto words = same_bits<std::array<uint2, sizeof(DrawResult) / sizeof(uint2)>>(result);
  if (lane() == 0 && descriptor.token_out != nullptr) {
    *descriptor.token_out = result.code == Code::ok ? result.token : 0;
  }
  uint2 mine = words[0];
#pragma unroll
  for (int i = 1; i < static_cast<int>(words.size()); ++i) mine = lane() == i ? words[i] : mine;
  if (lane() < static_cast<int>(words.size()))
    __stwt(reinterpret_cast<uint2*>(descriptor.result) + lane(), mine);
}

/// Copies a row's descriptor to shared memory, and sets up its first scan and fast path. `word` is
/// `word_of(descriptor)`. A barrier must follow.
__device__ void take_descriptor(uint4 word) {
  static_assert(offsetof(RowDescriptor, scan) == 0);
  __syncwarp();
  set_word(workspace().descriptor, word);
  set_word(workspace().pass.scan, word);
  clear_tally();
  prepare_gather();
  __syncwarp();
}

/// Moves on to the next draft position if this draft was accepted, or else zeroes the tokens of the
/// positions that are not reached.
__device__ __noinline__ bool follow_chain(const RowDescriptor* rows, bool accepted,
                                          Steering steering) {
  RowDescriptor& descriptor = workspace().descriptor;
  if (!accepted) {
    for (std::int32_t next = descriptor.next; next != RowDescriptor::end_of_chain;
         next = rows[next].next) {
      if (Token* out = rows[next].token_out; out != nullptr && lane() == 0) *out = 0;
    }
    return false;
  }
  const RowDescriptor& next = rows[descriptor.next];
  take_descriptor(word_of(next));
  write_once([&] { descriptor.input.steering = steering; });
  change_slot(descriptor.scan.row.slot, descriptor.changes, lane(), warp_size);
  __threadfence();
  return true;
}

__device__ DrawResult finish_row() {
  const RowDescriptor& descriptor = workspace().descriptor;
  const std::int32_t top_count = descriptor.input.program.top_logprobs;
  const Token token = leader::state().token;
  if (token >= 0 && top_count < 0) return plain_result(token, descriptor.input);
  leader::complete_opening();
  ClusterRow row;
  if (token < 0) return draw(row, descriptor.input, descriptor.top);
  return with_raw_logprobs(plain_result(token, descriptor.input), row, top_count, descriptor.top);
}

/// The leader's side, from a row's fast path to the next row's scan, if there is one. A
/// cluster takes the chains `cluster_count` apart.
__device__ __noinline__ bool run_leader() {
  Workspace& space = workspace();
  const RowDescriptor& descriptor = space.descriptor;
  const DrawResult result = finish_row();
  const bool chained = descriptor.next != RowDescriptor::end_of_chain;
  const bool goes_on = chained && result.accepted && result.code == Code::ok;
  const bool last = !goes_on && space.next_chain >= space.chain_count;
  if (last) dismiss_workers();
  deliver(descriptor, result);
  if (!chained || !follow_chain(space.rows, goes_on, result.steering)) {
    if (last) {
      if (cluster_size() > 1) wait_for_cluster();
      return false;
    }
    take_descriptor(word_of(space.rows[space.next_chain]));
    write_once([&] { space.next_chain += cluster_count(); });
  }
  begin_pass(PassKind::first_scan, true);
  return true;
}

/// Any scan but the launch's first.
__device__ __noinline__ void scan_later() {
  run_scan(workspace().pass.scan.plain, is_first_scan(), [] {});
}

/// Ends that scan, and makes a new row's fast path. Returns the scan's serial.
__device__ __noinline__ std::int32_t start_later() {
  const bool first = is_first_scan();
  const std::int32_t serial = workspace().pass.serial;
  end_pass(PassKind::scan, true);
  if (!first || cluster_rank() != 0) return serial;
  if (warp_index() != worker_warps) {
    serve_fast_path();
  } else {
    leader::note(leader::run_fast_path());
  }
  return serial;
}

/// Everything after the first row's fast path. Nothing stays in a register from one of these calls
/// to the next, so each has them all.
__device__ void go_on() {
  const auto is_leader = [] { return warp_index() == worker_warps && cluster_rank() == 0; };
  for (std::int32_t serial = 0; is_leader() ? run_leader() : serve(serial);) {
    scan_later();
    serial = start_later();
  }
}

/// Prepares the workspace. Every thread calls it before the first scan.
__device__ void set_up(const StepOnDevice& step) {
  Workspace& space = workspace();
  const int size = step.vocabulary_size;
  if (step.summaries == nullptr) {
    auto* const maxima = reinterpret_cast<uint4*>(summary_memory());
#pragma unroll 1
    for (int i =
             Summary::padded_blocks(size) * groups_per_block / 4 + static_cast<int>(threadIdx.x);
         i < Summary::padded_groups(size) / 4; i += cta_threads) {
      maxima[i] = {};
    }
  }
  if (threadIdx.x != 0) return;
  space.summary = Summary::at(step.summaries != nullptr
                                  ? step.summaries + cluster_index() * Summary::bytes(size)
                                  : reinterpret_cast<std::byte*>(&home_workspace() + 1),
                              size);
  space.rows = step.rows;
  space.pass.kind = PassKind::first_scan;
  space.pass.serial = 0;
  space.next_chain = cluster_index() + cluster_count();
}

/// Most launches end within this function's own straight code, which the compiler knows that whole
/// warps run. A call would cost a check before each of their collective instructions.
__global__ void __launch_bounds__(cta_threads, 2) draw_rows(const StepOnDevice step) {
  // Every thread reads the first descriptor itself, and before it knows that it counts: nothing
  // but this one load stands between the launch and the scan.
  const RowDescriptor& descriptor = step.rows[cluster_index()];
  const PlainScan plain = descriptor.scan.plain;
  const uint4 word = word_of(descriptor);
  const std::int32_t chain_count = *step.chain_count;
  const bool is_last_warp = warp_index() == worker_warps;
  if (cluster_size() > 1) arrive_unordered();
  set_up(step);
  if (is_last_warp) take_descriptor(word);
  if (cluster_size() > 1) wait_for_cluster();
  if (cluster_index() >= chain_count) return;
  Workspace& space = workspace();
  if (threadIdx.x == 0) space.chain_count = chain_count;
  run_scan(plain, true, sync_cta);
  end_pass(PassKind::scan, true);

  if (cluster_rank() == 0 && warp_index() != worker_warps) {
    serve_fast_path();
    sync_cta();
    if (space.all_done) return;
  } else if (cluster_rank() == 0) {
    const bool needs_no_more = space.descriptor.next == RowDescriptor::end_of_chain &&
                               space.next_chain >= space.chain_count &&
                               space.descriptor.input.program.top_logprobs < 0;
    const leader::FastPathResult result = leader::run_fast_path();
    const bool all_done = needs_no_more && result.token >= 0;
    if (lane() == 0) space.all_done = all_done;
    sync_cta();
    if (all_done) {
      if (cluster_size() > 1) arrive_unordered();
      deliver(space.descriptor, plain_result(result.token, space.descriptor.input));
      if (cluster_size() > 1) wait_for_cluster();
      return;
    }
    leader::note(result);
  }
  go_on();
}

/// Two CTAs of this size share one of Hopper's multiprocessors. It fits a vocabulary of 262,144.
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
      .gridDim = dim3(cluster_size, smaller(clusters, 65535)),
      .blockDim = dim3(cta_threads),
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

cudaError_t prepare_draw() {
  return cudaFuncSetAttribute(draw_rows, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              max_shared_bytes());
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
  int sharing = 0;
  if (cudaOccupancyMaxActiveClusters(&clusters, draw_rows, &config) == cudaSuccess &&
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&sharing, draw_rows, cta_threads,
                                                    config.dynamicSmemBytes) == cudaSuccess) {
    return clusters / larger(sharing, 1);
  }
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
