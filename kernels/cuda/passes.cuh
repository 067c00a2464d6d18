#pragma once

// How a pass starts and ends. The leader and the workers must meet at the same barriers, so both
// sides are here.

#include "kernels/cuda/scan/scan.cuh"
#include "kernels/cuda/select/count.cuh"
#include "kernels/cuda/select/dense.cuh"
#include "kernels/cuda/select/gather.cuh"
#include "kernels/cuda/select/narrow.cuh"
#include "kernels/cuda/select/outputs.cuh"
#include "kernels/cuda/select/race_blocks.cuh"
#include "kernels/cuda/select/split.cuh"
#include "kernels/cuda/select/threshold_estimate.cuh"

namespace tombola::kernels::cuda {

__device__ __noinline__ inline void begin_cluster_pass() {
  write_once([] { ++workspace().pass.serial; });
  const uint4 word = word_of(workspace().pass);
#pragma unroll
  for (int rank = 1; rank < largest_cluster; ++rank) {
    if (rank < cluster_size()) set_word(workspace_of(rank).pass, word);
  }
  sync_cta();
  sync_cluster();
}

/// Starts the workers on a pass, whose arguments the leader has written to `workspace().pass`.
__device__ inline void begin_pass(PassKind kind, bool whole_cluster) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  write_once([&] {
    workspace().pass.kind = kind;
    workspace().pass.whole_cluster = whole_cluster;
  });
  if (whole_cluster) {
    begin_cluster_pass();
  } else {
    sync_cta();
  }
}

/// Such a pass ends with the first CTA's workers adding up the others' histograms.
__device__ inline bool fills_histograms(PassKind kind) {
  return kind == PassKind::histogram || kind == PassKind::sample;
}

__device__ inline void end_pass(PassKind kind, bool whole_cluster) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  __syncwarp();
  if (whole_cluster) sync_cluster();
  if (!whole_cluster || fills_histograms(kind)) sync_cta();
}

__device__ inline void run_pass(PassKind kind, bool whole_cluster = false) {
  begin_pass(kind, whole_cluster);
  end_pass(kind, whole_cluster);
}

/// Tells the workers to exit. In a cluster, the leader must `wait_for_cluster` before it leaves.
/// The other CTAs wake to find no new pass, so no write has to reach them first.
__device__ inline void dismiss_workers() {
  begin_pass(PassKind::finish, false);
  if (cluster_size() > 1) arrive_unordered();
}

/// Runs a pass over the row as a function of its own, so that its loop has all the registers.
template <void (*run)(const WorkerPlace&, const Pass&)>
__device__ __noinline__ void run_apart() {
  const Pass& pass = workspace().pass;
  const WorkerPlace place{cluster_rank() * worker_warps + warp_index(),
                          (pass.whole_cluster ? cluster_size() : 1) * worker_warps,
                          home_workspace(), workspace().summary};
  run(place, pass);
}

/// A rare pass, with the barriers that end it. It is out of line to keep the common code together.
__device__ __noinline__ inline void take_part(PassKind kind) {
  const Pass& pass = workspace().pass;
  const bool whole_cluster = pass.whole_cluster;
  const Summary& summary = workspace().summary;
  switch (kind) {
    case PassKind::sort_query: run_sort_query(pass); break;
    case PassKind::weigh_blocks: run_weigh_blocks(pass.scan, summary, worker_warps); break;
    case PassKind::count_maxima:
      run_count_maxima(summary.group_maxima, pass.scan.row.size, static_cast<int>(pass.goal.value));
      break;
    case PassKind::sample: run_apart<run_sample>(); break;
    case PassKind::split: run_apart<run_split>(); break;
    case PassKind::weigh_split: run_apart<run_weigh_split>(); break;
    case PassKind::histogram: run_apart<run_histogram>(); break;
    case PassKind::collect: run_apart<run_collect>(); break;
    case PassKind::count: run_count(pass); break;
    case PassKind::race: run_race_blocks(pass.masses, pass.goal.value); break;
    case PassKind::sum_blocks: run_apart<run_sum_blocks>(); break;
    case PassKind::survivor_mask: run_apart<run_survivor_mask>(); break;
    case PassKind::totals: run_apart<run_totals>(); break;
    default: run_apart<run_probabilities>(); break;
  }
  __syncwarp();
  if (whole_cluster) sync_cluster();
  if (cluster_rank() != 0) return;
  if (fills_histograms(kind)) {
    if (!whole_cluster) sync_workers();
    if (kind == PassKind::sample) {
      locate_bracket(pass);
    } else {
      locate(merged_histogram(pass), pass.goal);
    }
  }
  if (!whole_cluster || fills_histograms(kind)) sync_cta();
}

/// For every warp but the leader: runs passes until one is a scan, or else returns false.
/// `serial` is that of the last scan.
__device__ __noinline__ inline bool serve(std::int32_t serial) {
  const Pass& pass = workspace().pass;
  while (true) {
    if (cluster_rank() == 0) {
      sync_cta();
      if (pass.whole_cluster) sync_cluster();
    } else {
      sync_cluster();
      if (pass.serial != ++serial) return false;
    }
    const PassKind kind = pass.kind;
    if (kind == PassKind::gather) {
      run_gather<true>(workspace().summary.group_maxima, pass.floor);
      sync_cta();
    } else if (kind == PassKind::first_scan || kind == PassKind::finish) {
      return kind == PassKind::first_scan;
    } else if (threadIdx.x >= worker_threads) {
      sync_cluster();
    } else if (kind == PassKind::scan) {
      return true;
    } else if (kind == PassKind::narrow) {
      is_common(pass.query) ? run_common_narrow(pass) : run_narrow(pass, AnyQuery{pass.query});
    } else {
      take_part(kind);
    }
  }
}

}  // namespace tombola::kernels::cuda
