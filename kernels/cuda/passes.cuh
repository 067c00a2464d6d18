#pragma once

// How a pass starts and ends. All who take part must meet at the same barriers, so every side is
// here: the home CTA in the fast path, its leader and its workers in the general path, and the
// other CTAs of the cluster.

#include "kernels/cuda/scan/correction.cuh"
#include "kernels/cuda/scan/scan.cuh"
#include "kernels/cuda/select/block_draw.cuh"
#include "kernels/cuda/select/count.cuh"
#include "kernels/cuda/select/dense.cuh"
#include "kernels/cuda/select/moments.cuh"
#include "kernels/cuda/select/narrow.cuh"
#include "kernels/cuda/select/outputs.cuh"
#include "kernels/cuda/select/sample.cuh"
#include "kernels/cuda/select/split.cuh"
#include "kernels/cuda/select/threshold_estimate.cuh"

namespace tombola::kernels::cuda {

/// Runs a pass over the row as a function of its own, so that its loop has all the registers.
template <void (*run)(const WorkerPlace&, const Pass&)>
__device__ __noinline__ void run_apart() {
  if (is_last_warp()) return;
  const Pass& pass = workspace().pass;
  const WorkerPlace place{cluster_rank() * worker_warps + warp_index(),
                          (pass.whole_cluster ? cluster_size() : 1) * worker_warps,
                          home_workspace(), workspace().summary};
  run(place, pass);
}

/// A warp's share of a pass over the row.
__device__ inline void read_row(PassKind kind) {
  switch (kind) {
    case PassKind::scan: return scan_later(true);
    case PassKind::split: return run_split();
    case PassKind::spread: return run_moments<Measure::spread>();
    case PassKind::entropy: return run_moments<Measure::entropy>();
    case PassKind::count: return run_count();
    case PassKind::histogram: return run_apart<run_histogram>();
    case PassKind::collect: return run_apart<run_collect>();
    case PassKind::totals: return run_apart<run_totals>();
    case PassKind::probabilities: return run_apart<run_probabilities>();
    case PassKind::survivor_mask: return run_apart<run_survivor_mask>();
    default: return run_apart<run_sum_blocks>();
  }
}

// The other CTAs.

/// Takes part in the home CTA's passes. Returns whether another row follows. When the home CTA is
/// done, it wakes the cluster with no new pass, so no write has to get here first.
__device__ inline bool follow_home() {
  const Pass& pass = workspace().pass;
  while (true) {
    sync_cluster();
    if (workspace().next_pass.serial == workspace().last_serial) return false;
    if (warp_index() == 0) set_word(workspace().pass, word_of(workspace().next_pass));
    __syncthreads();
    if (threadIdx.x == 0) workspace().last_serial = pass.serial;
    if (pass.kind == PassKind::first_scan) return true;
    pass.kind == PassKind::sample ? run_sample() : read_row(pass.kind);
    __syncwarp();
    sync_cluster();
  }
}

// The whole home CTA.

/// Starts the cluster on a pass, whose arguments the first thread has written.
__device__ inline void begin_cluster_pass(PassKind kind) {
  Pass& pass = workspace().pass;
  if (threadIdx.x == 0) {
    pass.kind = kind;
    pass.leader_waits = false;
    ++pass.serial;
  }
  __syncthreads();
  if (cluster_size() == 1) return;
  static_assert(largest_cluster <= cta_warps);
  if (const int rank = warp_index(); rank > 0 && rank < cluster_size()) {
    set_word(workspace_of(rank).next_pass, word_of(pass));
  }
  sync_cluster();
}

template <void (*run)()>
__device__ inline void run_cluster_pass(PassKind kind) {
  begin_cluster_pass(kind);
  run();
  sync_row();
}

// The leader of the general path.

__device__ __noinline__ inline void send_pass() {
  write_once([] { ++workspace().pass.serial; });
  const uint4 word = word_of(workspace().pass);
#pragma unroll 4
  for (int rank = 1; rank < cluster_size(); ++rank) set_word(workspace_of(rank).next_pass, word);
  sync_cta();
  sync_cluster();
  sync_cluster();
}

/// Has the workers run a pass, whose arguments the leader has written.
__device__ inline void run_pass(PassKind kind, bool whole_cluster = false) {
  whole_cluster = whole_cluster && cluster_size() > 1;
  write_once([&] {
    workspace().pass.kind = kind;
    workspace().pass.whole_cluster = whole_cluster;
    workspace().pass.leader_waits = true;
  });
  whole_cluster ? send_pass() : sync_cta();
  sync_cta();
}

__device__ inline void dismiss_workers() {
  write_once([] { workspace().pass.kind = PassKind::finish; });
  sync_cta();
}

// The workers of the general path.

__device__ __noinline__ inline void run_gather() {
  Workspace& space = workspace();
  int count = gather_few<Workers>(space.summary.group_maxima, space.pass.floor);
  const bool is_sorted = count <= few_capacity;
  if (!is_sorted) count = gather_many<Workers>(space.pass.floor);
  if (threadIdx.x == 0) note_list(space.pass.floor, count, is_sorted);
}

/// The passes that few rows need. They are out of line to keep the common code together.
__device__ __noinline__ inline void run_rare_pass(PassKind kind) {
  const Pass& pass = workspace().pass;
  const Summary& summary = workspace().summary;
  const float top = highest_logit();
  if (kind == PassKind::count_maxima) {
    count_maxima<Workers>(summary.group_maxima, depths_of_maxima(top, lowest_maximum()),
                          static_cast<int>(pass.goal.value));
  } else if (kind == PassKind::weigh_blocks) {
    const TeamSum sum =
        sum_over_team<Workers>(share_of_mass<Workers>(summary, pass.scan.weigher(top)));
    if (threadIdx.x == 0) note_row_mass(pass.scan.scale, sum.total);
  } else if (kind == PassKind::list_split) {
    list_split<Workers>(cluster_size() * cta_warps - 1);
  } else if (kind == PassKind::sort_query) {
    sort_listed<Workers>(pass.list_count, [&](Key key) { return order_key_in(pass.query, key); });
  } else {
    correct_alone();
  }
}

/// Runs passes until the leader dismisses them.
__device__ __noinline__ inline void serve() {
  Pass& pass = workspace().pass;
  for (sync_cta(); pass.kind != PassKind::finish; sync_cta()) {
    const PassKind kind = pass.kind;
    if (kind == PassKind::gather) {
      run_gather();
    } else if (kind == PassKind::narrow) {
      run_narrow();
    } else if (kind == PassKind::race || kind == PassKind::draw) {
      run_block_draw();
    } else if (kind >= PassKind::correct) {
      run_rare_pass(kind);
    } else {
      if (pass.whole_cluster) sync_cluster();
      read_row(kind);
      __syncwarp();
      if (pass.whole_cluster) sync_cluster();
      if (pass.kind == PassKind::collect) {
        sync_workers();
        merge_collected();
      } else if (pass.kind == PassKind::histogram) {
        sync_workers();
        locate(merged_histogram<true>(), pass.goal);
      }
    }
    sync_cta();
  }
}

}  // namespace tombola::kernels::cuda
