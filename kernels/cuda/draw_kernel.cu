#include "kernels/cuda/fast/dry_run.cuh"
#include "kernels/cuda/fast/fast_path.cuh"
#include "kernels/cuda/row_taker.cuh"
#include "kernels/cuda/select/cluster_row.cuh"
#include "kernels/stages/draw.hpp"

namespace tombola::kernels::cuda {
namespace {

/// Writes a row's result for the host, as one store, since each store crosses the bus by itself.
__device__ void write_result(DrawResult* out, const DrawResult& result) {
  if (lane() >= static_cast<int>(sizeof(DrawResult) / sizeof(uint2))) return;
  __stwt(reinterpret_cast<uint2*>(out) + lane(), reinterpret_cast<const uint2*>(&result)[lane()]);
}

/// For a position of a draft. Returns the position that this cluster draws next, or -1.
__device__ __noinline__ std::int32_t deliver_drafted() {
  const DrawLaunch& launch = workspace().launch;
  RowDescriptor& descriptor = workspace().descriptor;
  if (descriptor.report.is_path_free) {
    await_earlier_kernel();
    write_once([&] { adopt_prepared(launch, descriptor.report); });
  }
  std::int32_t next = -1;
  if (lane() == 0) next = accept_drafted(launch, descriptor, workspace().result);
  return __shfl_sync(all_lanes, next, 0);
}

/// The leader reports the row's result. Returns what `deliver_drafted` does.
__device__ std::int32_t deliver(const DrawLaunch& launch) {
  const RowReport& report = workspace().descriptor.report;
  const DrawResult& result = workspace().result;
  if (report.result != nullptr) write_result(report.result, result);
  if (lane() == 0 && report.width == 1) accept_alone(launch, report, result);
  return __builtin_expect(report.width <= 1, 1) ? -1 : deliver_drafted();
}

__device__ DrawResult finish_row() {
  const RowDescriptor& descriptor = workspace().descriptor;
  if (!descriptor.report.draws) return refused_result(descriptor.report.refusal);
  const bool has_token = leader::state().token >= 0;
  leader::complete_opening();
  ClusterRow row;
  if (!has_token) return draw(row, descriptor.input, descriptor.report.top);
  return with_raw_logprobs(workspace().result, row, descriptor.input.program.top_logprobs,
                           descriptor.report.top);
}

/// The leader's side of the general path.
__device__ __noinline__ void lead() {
  const RowDescriptor& descriptor = workspace().descriptor;
  const DrawResult result = finish_row();
  write_once([&] { workspace().result = result; });
  if (descriptor.input.program.top_logprobs >= 0 && result.code == Code::ok) {
    write_logprobs(workspace().launch.arrays, descriptor.report.position, result.logprob,
                   result.rank, descriptor.report.top, result.top_count);
  }
  dismiss_workers();
}

/// The leader delivers its row, and takes the next if there is one. A cluster takes
/// the rows `cluster_count` apart.
__device__ __noinline__ void take_next_row() {
  Workspace& space = workspace();
  const DrawLaunch& launch = space.launch;
  const std::int32_t next = deliver(launch);
  const bool goes_on = next >= 0 || space.next_row < space.row_count;
  __syncwarp();
  if (goes_on) prepare_fast_path();
  __syncwarp();
  if (next >= 0) {
    set_word(space.descriptor, word_of(launch.state.rows[next]));
    write_once([&] { space.descriptor.input.steering = space.result.steering; });
    open_descriptor();
  } else if (goes_on) {
    RowTaker taker;
    launch.is_listed() ? taker.request_listed(launch, space.next_row)
                       : taker.request(launch, space.next_row);
    if (launch.source == Source::prepared) find_drafted_bits(space.next_row);
    taker.open(launch, space.next_row, locate_row(launch, space.next_row).logits);
    taker.complete(launch, space.next_row);
    write_once([&] { space.next_row += cluster_count(); });
  }
  write_once([&] { space.goes_on = goes_on; });
}

__device__ bool may_go_on() {
  const Workspace& space = workspace();
  const RowReport& report = space.descriptor.report;
  return space.next_row < space.row_count || report.in_order;
}

/// The leader's last work, while which the other CTAs go.
template <class Work>
__device__ void end_launch(const Work& last_work) {
  if (!is_last_warp()) return;
  if (cluster_size() > 1) arrive_unordered();
  last_work();
  if (cluster_size() > 1) wait_for_cluster();
}

/// The home CTA's work from a fast path to the next row's scan. Returns whether there is such a
/// row.
__device__ bool finish_and_take_next() {
  Workspace& space = workspace();
  if (!is_done()) {
    __syncthreads();  // The leader changes what `is_done` reads.
    is_last_warp() ? lead() : serve();
  }
  __syncthreads();
  if (is_last_warp()) take_next_row();
  __syncthreads();
  if (!space.goes_on) {
    end_launch([] {});
    return false;
  }
  begin_cluster_pass(PassKind::first_scan);
  return true;
}

/// All that is left of a launch that its first fast path has not ended. Keeping this loop out of
/// the kernel's own code lets the compiler see that whole warps run that.
__device__ __noinline__ void go_on() {
  if (cluster_rank() == 1 && is_last_warp()) dry_run_last_steps();
  while (cluster_rank() == 0 ? finish_and_take_next() : follow_home()) {
    scan_later(false);
    end_first_scan();
    if (cluster_rank() == 0) run_fast_path();
  }
}

/// Prepares the workspace, with one thread.
__device__ void set_up(const DrawLaunch& launch, std::int32_t row_count) {
  Workspace& space = workspace();
  const DeviceState& state = launch.state;
  const int size = state.vocabulary_size;
  auto* const in_home = reinterpret_cast<std::byte*>(&home_workspace() + 1);
  const bool is_shared = state.summaries == nullptr;
  const std::size_t offset = is_shared ? 0 : cluster_index() * Summary::bytes(size);
  space.summary = Summary::at((is_shared ? in_home : state.summaries) + offset, size);
  space.home_raw_sums = home_workspace().raw_block_sums;
  space.pass.serial = space.next_pass.serial = space.last_serial = 0;
  space.next_row = cluster_index() + cluster_count();
  space.row_count = row_count;
}

/// Fills in `Workspace::launch`. A barrier must follow.
__device__ void copy_to_workspace(const DrawLaunch& launch) {
  // The first warps have other work.
  const unsigned word = thread_index() - 3 * warp_size;
  if (word >= sizeof(DrawLaunch) / sizeof(std::uint64_t)) return;
  asm volatile("" ::: "memory");  // The compiler must not rely on the types.
  reinterpret_cast<std::uint64_t*>(&workspace().launch)[word] =
      reinterpret_cast<const std::uint64_t*>(&launch)[word];
  asm volatile("" ::: "memory");
}

/// Starts on what an array step's row will need, before the logits fill the queues to memory. Its
/// descriptor is in a slot that takes a load to find, so the CTAs fetch those of all slots.
__device__ void prefetch_descriptors(const DrawLaunch& launch) {
  constexpr unsigned per_slot = 10;
  constexpr unsigned request_bytes = 2 * sector_bytes;
  static_assert(sizeof(RowDescriptor) <= (per_slot - 2) * request_bytes);
  const unsigned part = threadIdx.x % per_slot;
  const int slot = (static_cast<int>(threadIdx.x / per_slot) * cluster_count() + cluster_index()) *
                       cluster_size() +
                   cluster_rank();
  if (slot >= launch.state.slot_count) return;
  const auto* const descriptor =
      reinterpret_cast<const std::byte*>(&ready_descriptor(launch, {.slot = slot}));
  const void* const claims = &launch.state.slots[slot].pending.claims;
  prefetch(part == per_slot - 1 ? claims : descriptor + part * request_bytes);
}

/// The same for the mask of a warp's first tile.
__device__ void prefetch_mask(const ArrayStep& step, std::int32_t position, int tile) {
  const int tile_words = step.logits.dtype == DType::f32 ? warp_size / 2 : warp_size;
  const int word = tile * tile_words + lane();
  if (step.mask == nullptr || tile < 0 || word >= step.mask_words) return;
  prefetch(step.mask + std::int64_t{position} * step.mask_words + word);
}

/// Most launches end within this function's own straight code. A launch fetches the first 64 KB of
/// a kernel's code in one go, and the rest only as it is run, so rarer work is kept in functions of
/// its own.
__global__ void __launch_bounds__(cta_threads, 2)
    draw_rows(const __grid_constant__ DrawLaunch launch) {
  // Every thread finds the row for itself, so that at most one load stands before the scan.
  const DeviceState& state = launch.state;
  const TilePlace place = TilePlace::of(false);
  std::int32_t row_count = launch.positions;
  std::int32_t position = cluster_index();
  RowSource row;
  RowTaker taker;
  if (launch.is_listed()) {
    row = state.rows[cluster_index()].scan.row.unedited();
    if (is_last_warp()) taker.request_listed(launch, cluster_index());
    row_count = *state.listed_count;
    // This is tested only after the descriptor's load has begun, so that the two loads overlap.
    const auto armed = launch.source == Source::recorded ? *state.armed : 1;
    if (armed == 0 || cluster_index() >= row_count) return;
  } else {
    if (__builtin_expect(launch.draws_heavy, 0)) {
      let_next_kernel_start();
      position = __shfl_sync(all_lanes, first_entry_of(launch, launch.heavy.slots[position]), 0);
      row_count = 0;
      if (position < 0) return;
    }
    is_last_warp() ? taker.request(launch, position) : prefetch_descriptors(launch);
    row = locate_row(launch, position);
  }
  const TiledRow tiles(row);
  const int first_tile = tiles.first_of_scan(place);
  tiles.stage(first_tile);
  if (cluster_size() > 1) arrive_unordered();
  copy_to_workspace(launch);
  if (warp_index() == 1) prepare_fast_path();
  // These steps take their rows with functions that read the copy.
  if (launch.source == Source::prepared || launch.heavy.count > 0) __syncthreads();
  if (launch.source == Source::prepared && warp_index() == 2) find_drafted_bits(position);
  if (is_last_warp()) {
    taker.open(launch, position, row.logits);
  } else {
    prefetch_mask(launch.arrays, position, first_tile);
    if (threadIdx.x == 0) set_up(launch, row_count);
  }
  if (cluster_size() > 1) wait_for_cluster();
  __syncthreads();
  if (is_last_warp()) taker.complete(launch, position);

  if (workspace().pass.scan.row.dtype != DType::f16) {
    scan_tiles<DType::bf16>(TilePlace::of(false));
  } else {
    scan_apart(false);
  }
  end_first_scan();
  if (cluster_rank() == 0) {
    run_fast_path();
    if (is_done() && !may_go_on()) return end_launch([&] { deliver(launch); });
  }
  go_on();
}

static_assert(sizeof(Workspace) + Summary::bytes(largest_shared_vocabulary) <= 99 * 1024);
static_assert(Summary::bytes(largest_shared_vocabulary + 1) <=
                  summary_bytes_bound(largest_shared_vocabulary + 1) &&
              Summary::bytes(limits::max_vocabulary) <=
                  summary_bytes_bound(limits::max_vocabulary));

int max_shared_bytes() {
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return bytes;
}

/// Two CTAs of this size share one of Hopper's multiprocessors. It fits a vocabulary of 262,144.
constexpr int most_useful_shared_bytes = 113 * 1024;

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
  const auto room = static_cast<std::size_t>(smaller(most, most_useful_shared_bytes));
  support.summary_bytes = sizeof(Workspace) + bytes > room ? bytes : 0;
  // Code compiled for an older GPU knows nothing of clusters, wherever it runs.
  cudaFuncAttributes function{};
  cudaError_t error = cudaFuncGetAttributes(&function, draw_rows);
  support.has_clusters = function.ptxVersion >= 90;
  if (error == cudaSuccess && support.has_clusters) {
    error = cudaFuncSetAttribute(draw_rows, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  }
  if (error != cudaSuccess) return error;
  return cudaFuncSetAttribute(draw_rows, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
}

int resident_clusters(const DeviceState& state, int cluster_size) {
  Attributes attributes{};
  cudaLaunchConfig_t config = launch_config(state, {1, cluster_size}, attributes);
  // Then no two CTAs fit one multiprocessor.
  config.dynamicSmemBytes = max_shared_bytes();
  int clusters = 0;
  if (cudaOccupancyMaxActiveClusters(&clusters, draw_rows, &config) == cudaSuccess) return clusters;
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
