#pragma once

// How a pass starts and ends. The lead and the crew must meet at the same barriers, so both sides
// are here.

#include "kernels/cuda/list.cuh"
#include "kernels/cuda/scan.cuh"
#include "kernels/cuda/split.cuh"

namespace tombola::kernels::cuda {

/// For the lead's writes to shared memory, which its other lanes read.
template <class Write>
__device__ inline void write_once(const Write& write) {
  __syncwarp();
  if (lane() == 0) write();
  __syncwarp();
}

/// Also sets up the row's first scan.
__device__ inline void load_orders(const RowOrders& orders) {
  __syncwarp();
  warp_copy(workspace().orders, orders);
  __syncwarp();
  warp_copy(workspace().pass.scan, workspace().orders.scan);
  __syncwarp();
}

__device__ __noinline__ inline void begin_cluster_pass() {
  write_once([] { ++workspace().pass.serial; });
  // Two lanes serve each block, so the stores do not wait for one another.
  constexpr int words = sizeof(Pass) / sizeof(uint4) / 2;
  static_assert(sizeof(Pass) == 2 * words * sizeof(uint4));
  const auto* const from = reinterpret_cast<const uint4*>(&workspace().pass) + lane() % 2 * words;
  if (const int rank = lane() / 2; rank > 0 && rank < cluster_size()) {
    auto* const to = reinterpret_cast<uint4*>(&workspace_of(rank).pass) + lane() % 2 * words;
    uint4 copy[words];
#pragma unroll
    for (int i = 0; i < words; ++i) copy[i] = from[i];
#pragma unroll
    for (int i = 0; i < words; ++i) to[i] = copy[i];
  }
  sync_block();
  sync_cluster();
}

/// The lead has written the rest of `workspace().pass`.
__device__ inline void begin_pass(PassKind kind, bool whole_cluster) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  write_once([&] {
    workspace().pass.kind = kind;
    workspace().pass.whole_cluster = whole_cluster;
  });
  if (whole_cluster) {
    begin_cluster_pass();
  } else {
    sync_block();
  }
}

/// Such a pass ends with the first block's crew adding up the others' histograms.
__device__ inline bool fills_histograms(PassKind kind) {
  return kind == PassKind::histogram || kind == PassKind::sample;
}

__device__ inline void end_pass(PassKind kind, bool whole_cluster) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  __syncwarp();
  if (whole_cluster) sync_cluster();
  if (!whole_cluster || fills_histograms(kind)) sync_block();
}

__device__ inline void run_pass(PassKind kind, bool whole_cluster = false) {
  begin_pass(kind, whole_cluster);
  end_pass(kind, whole_cluster);
}

/// In a cluster, the lead must `wait_for_cluster` before it leaves. The other blocks wake to find
/// no new pass, so no write has to reach them first.
__device__ inline void dismiss_crew() {
  begin_pass(PassKind::finish, false);
  if (cluster_size() > 1) arrive_unordered();
}

__device__ inline CrewPlace place_in(const Pass& pass) {
  Workspace& home = cluster_rank() == 0 ? workspace() : workspace_of(0);
  return {cluster_rank() * crew_warps + warp_index(),
          (pass.whole_cluster ? cluster_size() : 1) * crew_warps, home, summary_in(home)};
}

/// The crew's part between the first scan and the stages. It meets `lead_shortcut_opening`.
__device__ inline void open_shortcut() {
  const RowOrders& orders = workspace().orders;
  const Summary summary = summary_in(workspace());
  const bool lists = orders.shortcut.lists();
  if (orders.shortcut.weighs) {
    Weigher weigher = orders.scan.weigher;
    weigher.top = value_of(best_of_scan());
    run_weigh_blocks(summary, orders.scan.row.size, weigher,
                     {Goal::Kind::random, orders.input.random.draw});
  }
  sync_block();
  if (!lists) return;
  run_gather<true>(summary, workspace().pass);
  sync_block();
}

/// A pass other than a scan, with the barriers that end it. It is out of line to keep the code of
/// the scan and the shortcut together.
__device__ __noinline__ inline void take_part(PassKind kind) {
  const Pass& pass = workspace().pass;
  const bool whole_cluster = pass.whole_cluster;
  const CrewPlace place = place_in(pass);
  switch (kind) {
    case PassKind::gather: run_gather(place.summary, pass); break;
    case PassKind::weigh_blocks:
      run_weigh_blocks(place.summary, pass.scan.row.size, pass.scan.weigher, pass.goal);
      break;
    case PassKind::narrow: run_narrow(place, pass); break;
    case PassKind::estimate: run_estimate(place, pass); break;
    case PassKind::sample: run_sample(place, pass); break;
    case PassKind::split: run_split(place, pass); break;
    case PassKind::weigh_split: run_weigh_split(place, pass); break;
    case PassKind::histogram: run_histogram(place, pass); break;
    case PassKind::collect: run_collect(place, pass); break;
    case PassKind::totals: run_totals(place, pass); break;
    default: run_probabilities(place, pass); break;
  }
  __syncwarp();
  if (whole_cluster) sync_cluster();
  if (cluster_rank() != 0) return;
  if (fills_histograms(kind)) {
    if (!whole_cluster) sync_crew();
    if (kind == PassKind::sample) {
      locate_bracket(pass);
    } else {
      locate(merged_histogram(pass), pass.goal);
    }
  }
  if (!whole_cluster || fills_histograms(kind)) sync_block();
}

/// The crew's side, from the first scan until `dismiss_crew`.
__device__ inline void serve() {
  const Pass& pass = workspace().pass;
  while (true) {
    const std::int32_t serial = pass.serial;
    if (pass.kind <= PassKind::scan) {
      const bool shortcut = cluster_rank() == 0 && pass.kind == PassKind::first_scan &&
                            workspace().orders.shortcut.taken;
      run_scan(place_in(pass), pass);
      end_pass(PassKind::scan, true);
      if (shortcut) open_shortcut();
    } else {
      take_part(pass.kind);
    }
    if (cluster_rank() == 0) {
      sync_block();
      if (pass.kind == PassKind::finish) return;
      if (pass.whole_cluster) sync_cluster();
    } else {
      sync_cluster();
      if (pass.serial == serial) return;
    }
  }
}

}  // namespace tombola::kernels::cuda
