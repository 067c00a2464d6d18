#pragma once

// How a pass starts and ends. The lead and the crew must meet at the same barriers, so both sides
// are here.

#include "kernels/cuda/scan.cuh"
#include "kernels/cuda/visit.cuh"

namespace tombola::kernels::cuda {

/// The lead's side. It has written the rest of `workspace().pass`.
__device__ inline void run_pass(PassKind kind, bool whole_cluster) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  if (lane() == 0) {
    workspace().pass.kind = kind;
    workspace().pass.whole_cluster = whole_cluster;
  }
  sync_block();
  if (whole_cluster) {
    sync_cluster();
    sync_cluster();
  }
  if (!whole_cluster || kind == PassKind::histogram) sync_block();
}

/// The side of every other warp, until `PassKind::finish`.
__device__ inline void serve(std::byte* overflow_summary, int size) {
  const bool at_home = cluster_rank() == 0;
  const int warp = warp_index();
  const Pass& pass = workspace().pass;
  while (true) {
    if (at_home) {
      sync_block();
      if (pass.whole_cluster) sync_cluster();
    } else {
      sync_cluster();
      if (warp == 0) warp_copy(workspace().pass, workspace_of(0).pass);
      sync_block();
    }
    const PassKind kind = pass.kind;
    const bool whole_cluster = pass.whole_cluster;
    if (warp < crew_warps) {
      Workspace& home = at_home ? workspace() : workspace_of(0);
      std::byte* const summary =
          overflow_summary != nullptr ? overflow_summary : reinterpret_cast<std::byte*>(&home + 1);
      const CrewPlace place{cluster_rank() * crew_warps + warp,
                            (whole_cluster ? cluster_size() : 1) * crew_warps, home,
                            Summary::at(summary, size)};
      switch (kind) {
        case PassKind::scan: run_scan(place, pass); break;
        case PassKind::weigh_blocks: run_weigh_blocks(place, pass); break;
        case PassKind::estimate: run_estimate(place, pass); break;
        case PassKind::collect: run_collect(place, pass); break;
        case PassKind::totals: run_totals(place, pass); break;
        case PassKind::histogram: run_histogram(place, pass); break;
        case PassKind::probabilities: run_probabilities(place, pass); break;
        case PassKind::finish: break;
      }
    }
    __syncwarp();
    if (whole_cluster) sync_cluster();
    if (at_home && kind == PassKind::histogram) {
      if (!whole_cluster) sync_crew();
      locate_bucket(pass);
    }
    if (at_home && (!whole_cluster || kind == PassKind::histogram)) sync_block();
    if (kind == PassKind::finish) return;
  }
}

}  // namespace tombola::kernels::cuda
