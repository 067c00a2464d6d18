#pragma once

// Which warps take part in a scan, and which tiles each of them gets. A row's first scan has every
// warp. A later one has only the worker warps, since the leader is waiting for it.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

__device__ inline bool is_first_scan() { return workspace().pass.kind == PassKind::first_scan; }

/// In each CTA.
__device__ inline int scanning_warps(bool first) { return first ? cta_warps : worker_warps; }

/// A barrier for those warps.
__device__ inline void sync_scan(bool first) { first ? sync_cta() : sync_workers(); }

/// A warp has the tiles `warp`, `warp + warps` and so on.
struct ScanPlace {
  int warp;
  int warps;
};

/// Neighbouring tiles go to different CTAs, so that a short row is spread over them all.
__device__ inline ScanPlace place_in_scan(bool first) {
  return {warp_index() * cluster_size() + cluster_rank(), cluster_size() * scanning_warps(first)};
}

}  // namespace tombola::kernels::cuda
