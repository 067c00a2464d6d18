#pragma once

// Works a row's edits into the summary of a scan that has ignored them.
//
// An edit raises its group's maximum if it must, so those stay upper bounds. In a weighing scan it
// also takes its token's old weight out of the block's sum, and puts the new one in. That is exact
// unless it changes the block's maximum, against which the whole block was weighed. Such a block is
// stale, and is read again. The maxima of the blocks are then exact.

#include "kernels/cuda/scan/corrector.cuh"
#include "kernels/cuda/scan/reports.cuh"

namespace tombola::kernels::cuda {

/// For one warp, before the correction.
__device__ inline void prepare_correction() {
  static_assert(sizeof(Workspace::stale_blocks) == warp_size * sizeof(uint4));
  reinterpret_cast<uint4*>(workspace().stale_blocks)[lane()] = {};
  if (lane() == 0) {
    workspace().blocks_listed = 0;
    workspace().top_is_stale = 0;
  }
}

/// Replaces the scan's reports, from the maxima that are exact or else from those of the groups.
template <class Team>
__device__ inline void report_corrected(const Summary& summary) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const bool weighs = scan.scale != 0;
  const std::uint32_t* const maxima = weighs ? summary.block_maxima : summary.group_maxima;
  const int groups_each = weighs ? groups_per_block : 1;
  const int count = block_count(scan.row.size) * (weighs ? 1 : groups_per_block);
  Seen seen;
#pragma unroll 1
  for (int i = count - 1 - static_cast<int>(threadIdx.x); i >= 0; i -= Team::threads) {
    seen.add(maxima[i], i * groups_each);
  }
  report_again<Team>(seen);
}

/// The home CTA's part, once the `ctas` have applied all listed edits. A barrier must follow.
template <class Team>
__device__ inline void complete_correction(int ctas) {
  Workspace& space = workspace();
  if (highest_maximum() > highest_finite_bits) return;
  if (space.pass.scan.listed_edits == nullptr) summarise_all_blocks(Team::warps);
#pragma unroll 1
  for (int i = warp_index(); i < space.blocks_listed; i += Team::warps) {
    summarise_stale(space.listed_tokens()[i], ctas, false);
  }
  if (space.top_is_stale == 0 && space.pass.scan.listed_edits != nullptr) return;
  Team::sync();
  report_corrected<Team>(space.summary);
}

/// The workers' `PassKind::correct`.
__device__ inline void correct_alone() {
  if (workspace().pass.scan.listed_edits != nullptr) {
    correct_listed({workspace(), workspace().summary}, 1, [] {});
  }
  sync_workers();
  complete_correction<Workers>(1);
}

/// Dry runs (fast/dry_run.cuh) of what the home CTA needs after the edits.
__device__ inline void dry_run_after_edits() {
  if (cluster_rank() == 1) summarise_stale(0, 1, true);
  if (cluster_rank() == 2) workspace().few[lane()] = ordered_bits(read_logit_apart(0));
}

/// Takes the place of `wait_for_row` after a row's first scan, in the whole cluster.
__device__ __noinline__ inline void correct_with_cluster() {
  const ScanDescriptor& scan = workspace().pass.scan;
  // Atomics on another CTA's shared memory are slow, so only several CTAs beat the home CTA alone.
  const bool is_shared_out = cluster_size() >= 4 && scan.listed_count > worker_threads;
  const int ctas = is_shared_out ? 1 << highest_bit(cluster_size()) : 1;
  if (is_last_warp() || cluster_rank() >= ctas || scan.listed_edits == nullptr) {
    if (is_last_warp() && scan.scale != 0) dry_run_after_edits();
    wait_for_row();
  } else if (ctas == 1 && workspace().launch.state.summaries == nullptr) {
    // Here the compiler knows that the memory is this CTA's own.
    correct_listed({workspace(), shared_summary()}, 1, wait_for_row);
  } else {
    correct_listed({home_workspace(), workspace().summary}, ctas, wait_for_row);
  }
  is_shared_out ? sync_cluster() : __syncthreads();
  if (cluster_rank() != 0) return;
  complete_correction<WholeCta>(ctas);
  __syncthreads();
}

}  // namespace tombola::kernels::cuda
