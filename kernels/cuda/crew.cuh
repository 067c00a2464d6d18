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
  if (lane() == 0) workspace().opened = false;
  __syncwarp();
}

__device__ __noinline__ inline void begin_cluster_pass() {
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
  sync_pass_start();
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
    sync_pass_start();
  }
}

/// Such a pass ends with the first block's crew adding up the others' histograms.
__device__ inline bool fills_histograms(PassKind kind) {
  return kind == PassKind::histogram || kind == PassKind::sample;
}

__device__ inline void end_pass(PassKind kind, bool whole_cluster) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  if (whole_cluster) sync_cluster();
  if (!whole_cluster || fills_histograms(kind)) sync_pass_end();
}

__device__ inline void run_pass(PassKind kind, bool whole_cluster = false) {
  begin_pass(kind, whole_cluster);
  end_pass(kind, whole_cluster);
}

/// In a cluster, the lead must `wait_for_cluster` before it leaves.
__device__ inline void dismiss_crew() {
  if (lane() > 0 && lane() < cluster_size()) workspace_of(lane()).pass.kind = PassKind::finish;
  begin_pass(PassKind::finish, false);
  if (cluster_size() > 1) arrive_at_cluster();
}

__device__ inline void take_part(const CrewPlace& place, const Pass& pass, PassKind kind) {
  // Tests, and not a switch, whose table would be one more load that can miss.
  if (kind == PassKind::gather) return run_gather(place, pass);
  if (kind == PassKind::weigh_blocks) return run_weigh_blocks(place, pass);
  if (kind == PassKind::narrow) return run_narrow(place, pass);
  if (kind == PassKind::estimate) return run_estimate(place, pass);
  if (kind == PassKind::sample) return run_sample(place, pass);
  if (kind == PassKind::split) return run_split(place, pass);
  if (kind == PassKind::weigh_split) return run_weigh_split(place, pass);
  if (kind == PassKind::histogram) return run_histogram(place, pass);
  if (kind == PassKind::collect) return run_collect(place, pass);
  if (kind == PassKind::totals) return run_totals(place, pass);
  run_probabilities(place, pass);
}

/// The crew's side, from the first scan until `dismiss_crew`.
__device__ inline void serve() {
  const bool at_home = cluster_rank() == 0;
  const Pass& pass = workspace().pass;
  for (PassKind kind = PassKind::scan; kind != PassKind::finish; kind = pass.kind) {
    const bool whole_cluster = pass.whole_cluster;
    Workspace& home = at_home ? workspace() : workspace_of(0);
    const CrewPlace place{cluster_rank() * crew_warps + warp_index(),
                          (whole_cluster ? cluster_size() : 1) * crew_warps, home,
                          summary_in(home)};
    if (kind == PassKind::scan) {
      run_scan(place, pass);
    } else {
      take_part(place, pass, kind);
    }
    __syncwarp();
    if (whole_cluster) sync_cluster();
    if (at_home) {
      if (fills_histograms(kind)) {
        if (!whole_cluster) sync_crew();
        if (kind == PassKind::sample) {
          locate_bracket(pass);
        } else {
          locate(merged_histogram(pass), pass.goal);
        }
      }
      if (!whole_cluster || fills_histograms(kind)) sync_pass_end();
      sync_pass_start();
    }
    if (!at_home || pass.whole_cluster) sync_cluster();
  }
}

}  // namespace tombola::kernels::cuda
