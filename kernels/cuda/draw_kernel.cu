#include "kernels/cuda/fast_path.cuh"
#include "kernels/cuda/select/cluster_row.cuh"
#include "kernels/cuda/slots/accept.hpp"
#include "kernels/cuda/slots/bind.hpp"
#include "kernels/stages/draw.hpp"

namespace tombola::kernels::cuda {
namespace {

using Source = DrawLaunch::Source;

/// See `DrawGrid::starts_early`.
__device__ void await_prepare() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Writes a row's result for the host, as one store, since each store crosses the bus by itself.
__device__ void write_result(DrawResult* out, const DrawResult& result) {
  const auto words = same_bits<std::array<uint2, sizeof(DrawResult) / sizeof(uint2)>>(result);
  uint2 mine = words[0];
#pragma unroll
  for (int i = 1; i < static_cast<int>(words.size()); ++i) mine = lane() == i ? words[i] : mine;
  if (lane() < static_cast<int>(words.size())) __stwt(reinterpret_cast<uint2*>(out) + lane(), mine);
}

/// Reports the row's result. Returns the position of its draft that this cluster draws next, or -1.
__device__ __noinline__ std::int32_t deliver(DrawResult result) {
  const DrawLaunch& launch = *workspace().launch;
  RowDescriptor& descriptor = workspace().descriptor;
  RowReport& report = descriptor.report;
  if (report.result != nullptr) write_result(report.result, result);
  std::int32_t next = -1;
  if (lane() == 0 && report.width == 1) accept_alone(launch, report, result);
  if (__builtin_expect(report.width <= 1, 1)) return next;
  if (report.is_path_free) {
    await_prepare();
    write_once([&] { adopt_prepared(launch, report); });
  }
  if (lane() == 0) next = accept_drafted(launch, descriptor, result);
  return __shfl_sync(all_lanes, next, 0);
}

/// Sets up the first scan and the fast path of the workspace's descriptor. A barrier must follow.
__device__ void open_descriptor() {
  static_assert(offsetof(RowDescriptor, scan) == 0);
  __syncwarp();
  set_word(workspace().pass.scan, word_of(workspace().descriptor));
  clear_tally();
  prepare_gather();
  __syncwarp();
}

/// For one warp of each CTA: fetches the descriptor of one of the step's rows, and opens it.
__device__ void take_row(const DrawLaunch& launch, std::int32_t position) {
  RowDescriptor& descriptor = workspace().descriptor;
  __syncwarp();
  bool is_prepared = launch.is_listed();
  if (!is_prepared) {
    const bool has_drafts = launch.source == Source::prepared;
    const std::int32_t width = launch.arrays.draft_width + 1;
    const std::int32_t entry = __builtin_expect(has_drafts, 0) ? position / width : position;
    const ArrayEntry read = read_entry(launch.arrays, entry, launch.state.slot_count);
    const uint4 word = word_of(ready_descriptor(launch, read));
    const bool claimed =
        !has_drafts && lane() == 0 && cluster_rank() == 0 && claim(launch.state, entry, read);
    set_word(descriptor, word);
    __syncwarp();
    is_prepared = has_drafts && !draws_unprepared(launch, descriptor);
    write_once([&] {
      if (__builtin_expect(!has_drafts, 1)) {
        bind_entry(launch, entry, read, claimed, descriptor);
      } else if (!is_prepared) {
        bind_unprepared(launch, entry, position - entry * width, read, descriptor);
      }
    });
  }
  if (is_prepared) {
    await_prepare();
    set_word(descriptor, word_of(launch.state.rows[position]));
    write_once([&] { leave_to_first_cluster(descriptor); });
  }
  open_descriptor();
}

__device__ DrawResult finish_row() {
  const RowDescriptor& descriptor = workspace().descriptor;
  if (!descriptor.report.draws) return refused_result(descriptor.report.refusal);
  const std::int32_t top_count = descriptor.input.program.top_logprobs;
  const Token token = leader::state().token;
  if (token >= 0 && top_count < 0) return plain_result(token, descriptor.input);
  leader::complete_opening();
  ClusterRow row;
  if (token < 0) return draw(row, descriptor.input, descriptor.report.top);
  return with_raw_logprobs(plain_result(token, descriptor.input), row, top_count,
                           descriptor.report.top);
}

/// The leader's side, from a row's fast path to the next row's scan, if there is one. A cluster
/// takes the rows `cluster_count` apart.
__device__ __noinline__ bool run_leader() {
  Workspace& space = workspace();
  const DrawLaunch& launch = *space.launch;
  RowDescriptor& descriptor = space.descriptor;
  const DrawResult result = finish_row();
  const bool has_more_rows = space.next_row < space.row_count;
  const bool may_go_on =
      has_more_rows || (descriptor.report.in_order && descriptor.report.width > 1);
  if (!may_go_on) dismiss_workers();
  if (descriptor.input.program.top_logprobs >= 0 && result.code == Code::ok) {
    write_logprobs(launch.arrays, descriptor.report.position, result.logprob, result.rank,
                   descriptor.report.top, result.top_count);
  }
  if (const std::int32_t next = deliver(result); next >= 0) {
    __syncwarp();
    set_word(descriptor, word_of(launch.state.rows[next]));
    write_once([&] { descriptor.input.steering = result.steering; });
    open_descriptor();
  } else if (has_more_rows) {
    take_row(launch, space.next_row);
    write_once([&] { space.next_row += cluster_count(); });
  } else {
    if (may_go_on) dismiss_workers();
    if (cluster_size() > 1) wait_for_cluster();
    return false;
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
__device__ void set_up(const DrawLaunch& launch) {
  Workspace& space = workspace();
  const DeviceState& state = launch.state;
  const int size = state.vocabulary_size;
  if (state.summaries == nullptr) {
    auto* const maxima = reinterpret_cast<uint4*>(summary_memory());
#pragma unroll 1
    for (int i =
             Summary::padded_blocks(size) * groups_per_block / 4 + static_cast<int>(threadIdx.x);
         i < Summary::padded_groups(size) / 4; i += cta_threads) {
      maxima[i] = {};
    }
  }
  if (threadIdx.x != 0) return;
  space.summary = Summary::at(state.summaries != nullptr
                                  ? state.summaries + cluster_index() * Summary::bytes(size)
                                  : reinterpret_cast<std::byte*>(&home_workspace() + 1),
                              size);
  space.launch = &launch;
  space.pass.kind = PassKind::first_scan;
  space.pass.serial = 0;
  space.next_row = cluster_index() + cluster_count();
}

/// Where an array step's row lies, so that its scan can begin before its descriptor is there.
__device__ PlainScan locate_row(const DrawLaunch& launch) {
  const ArrayStep& step = launch.arrays;
  std::int32_t entry = cluster_index();
  if (__builtin_expect(launch.source == Source::prepared, 0)) entry /= step.draft_width + 1;
  const std::int32_t node = cluster_index() - entry * (step.draft_width + 1);
  const std::int32_t first = first_row_of(step, entry);
  PlainScan plain;
  plain.dtype = step.logits.dtype;
  if (first < 0 || node >= step.logits.rows - first) return plain;
  plain.logits = logits_row(step, first + node);
  plain.row_size = launch.state.vocabulary_size;
  if (is_aligned(plain.logits) && plain.row_size % vec_size == 0) plain.size = plain.row_size;
  return plain;
}

/// Most launches end within this function's own straight code, which the compiler knows that whole
/// warps run. A call would cost a check before each of their collective instructions.
__global__ void __launch_bounds__(cta_threads, 2)
    draw_rows(const __grid_constant__ DrawLaunch launch) {
  // Every thread finds the row for itself, so that at most one load stands before the scan.
  const DeviceState& state = launch.state;
  const bool is_listed = launch.is_listed();
  const PlainScan plain = is_listed ? state.rows[cluster_index()].scan.plain : locate_row(launch);
  const std::int32_t row_count = is_listed ? *state.listed_count : launch.positions;
  // This is tested only after the descriptor's load has begun, so that the two loads overlap.
  const auto armed = launch.source == Source::recorded ? *state.armed : 1;
  if (cluster_size() > 1) arrive_unordered();
  set_up(launch);
  if (!is_listed) prefetch_first_tiles(plain, place_in_scan(true));
  if (warp_index() == worker_warps) take_row(launch, cluster_index());
  if (cluster_size() > 1) wait_for_cluster();
  if (armed == 0 || cluster_index() >= row_count) return;
  Workspace& space = workspace();
  if (threadIdx.x == 0) space.row_count = row_count;
  run_scan(plain, true, sync_cta);
  end_pass(PassKind::scan, true);

  if (cluster_rank() == 0 && warp_index() != worker_warps) {
    serve_fast_path();
    // After a forward pass the code is cold. While the leader draws, one warp delivers a stand-in,
    // which fetches that code. The true result replaces it after the barrier.
    if (warp_index() == 0 && space.descriptor.report.width == 1) deliver({});
    sync_cta();
    if (space.all_done) return;
  } else if (cluster_rank() == 0) {
    const RowReport& report = space.descriptor.report;
    const bool needs_no_more = !report.in_order && space.next_row >= space.row_count &&
                               space.descriptor.input.program.top_logprobs < 0;
    const leader::FastPathResult result = leader::run_fast_path();
    const bool all_done = needs_no_more && (result.token >= 0 || !report.draws);
    if (lane() == 0) space.all_done = all_done;
    sync_cta();
    if (all_done) {
      if (cluster_size() > 1) arrive_unordered();
      deliver(report.draws ? plain_result(result.token, space.descriptor.input)
                           : refused_result(report.refusal));
      if (cluster_size() > 1) wait_for_cluster();
      return;
    }
    leader::note(result);
  }
  go_on();
}

static_assert(sizeof(Workspace) + Summary::bytes(largest_shared_vocabulary) <= 99 * 1024);
static_assert(Summary::bytes(largest_shared_vocabulary + 1) <=
                  summary_bytes_bound(largest_shared_vocabulary + 1) &&
              Summary::bytes(limits::max_vocabulary) <=
                  summary_bytes_bound(limits::max_vocabulary));

/// Two CTAs of this size share one of Hopper's multiprocessors. It fits a vocabulary of 262,144.
int max_shared_bytes() {
  constexpr int most_useful = 113 * 1024;
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return smaller(bytes, most_useful);
}

using Attributes = std::array<cudaLaunchAttribute, 2>;

cudaLaunchConfig_t launch_config(const DeviceState& state, DrawGrid grid, Attributes& attributes) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.cluster_size, smaller(grid.clusters, 65535));
  config.blockDim = dim3(cta_threads);
  config.dynamicSmemBytes =
      sizeof(Workspace) + (state.summaries != nullptr ? 0 : Summary::bytes(state.vocabulary_size));
  config.attrs = attributes.data();
  if (grid.cluster_size > 1) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {static_cast<unsigned>(grid.cluster_size), 1, 1};
  }
  // Older runtimes cannot put such a launch into a graph.
  if (grid.starts_early && CUDART_VERSION >= 12030) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  return config;
}

}  // namespace

cudaError_t prepare_draw(std::int32_t vocabulary_size, DrawSupport& support) {
  const std::size_t bytes = Summary::bytes(vocabulary_size);
  const int most = max_shared_bytes();
  support.summary_bytes = sizeof(Workspace) + bytes > static_cast<std::size_t>(most) ? bytes : 0;
  // Code compiled for an older GPU knows nothing of clusters, wherever it runs.
  cudaFuncAttributes function{};
  const cudaError_t error = cudaFuncGetAttributes(&function, draw_rows);
  support.has_clusters = function.ptxVersion >= 90;
  if (error != cudaSuccess) return error;
  return cudaFuncSetAttribute(draw_rows, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
}

int resident_clusters(const DeviceState& state, int cluster_size) {
  Attributes attributes{};
  const cudaLaunchConfig_t config = launch_config(state, {1, cluster_size}, attributes);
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

cudaError_t launch_draw(const DrawLaunch& launch, DrawGrid grid, cudaStream_t stream) {
  Attributes attributes{};
  cudaLaunchConfig_t config = launch_config(launch.state, grid, attributes);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, draw_rows, launch);
}

}  // namespace tombola::kernels::cuda
