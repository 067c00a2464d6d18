#pragma once

// How the leader gets from a scan to the row's best key.

#include "kernels/cuda/fast/plan.hpp"
#include "kernels/cuda/select/leader_blocks.cuh"

namespace tombola::kernels::cuda::leader {

/// In a row with a mask or edits, only the block of a scan's bound can be relied on.
__device__ __noinline__ inline Key best_in_block(Key bound) {
  const int block = token_of(bound) / block_size;
  const unsigned hits = read_vec(pass().scan.row, block * warp_size + lane()).from(value_of(bound));
  const int offset = hits != 0 ? lane() * vec_size + lowest_bit(hits) : block_size;
  return make_key(value_of(bound), block * block_size + __reduce_min_sync(all_lanes, offset));
}

/// The best key, given the bound that a scan with all of its edits found.
__device__ inline Key exact_best(Key bound) {
  const RowSource& row = pass().scan.row;
  if (!row.is_unedited()) return best_in_block(bound);
  const Token token = min(token_of(bound) + lane(), row.size - 1);
  const float logit = LoadedLogit(row, token).masked(row, token);
  return bound - lowest_bit(__ballot_sync(all_lanes, logit >= value_of(bound)));
}

/// The same for `best_of_scan`, which may say that the row has none.
__device__ inline Key exact_best_of_scan() {
  const Key bound = state().scan_best;
  return bound == no_key || bound == nan_key ? bound : exact_best(bound);
}

/// Takes in the scan that the workers have just made or the fast path has left.
__device__ inline void note_scan() {
  const Key bound = best_of_scan();
  write_once([&] { state().scan_best = bound; });
}

/// With the row's edits, for which the scale cannot be 0, or else with none from now on. Returns
/// the best key.
__device__ __noinline__ inline Key scan_again(float mass_scale, bool edited) {
  write_once([&] {
    ScanDescriptor& scan = pass().scan;
    if (!edited) scan = {.row = scan.row.unedited()};
    scan.weigh_at(mass_scale);
    scan.weighs_raw = false;
    state() = {};
    workspace().unedited_top = 0;
  });
  run_pass(PassKind::scan, true);
  if (pass().scan.corrects_edits) {
    prepare_correction();
    run_pass(PassKind::correct);
  }
  note_scan();
  const Key best = exact_best_of_scan();
  write_once([&] { state().best = best; });
  return best;
}

/// Finds the best key, if the fast path has not.
__device__ inline void complete_opening() {
  note_scan();
  if (state().best != no_key) return;
  Key best = state().scan_best;
  if (!pass().scan.defers_edits() || best == no_key || best == nan_key) {
    best = exact_best_of_scan();
  } else {
    const bool tried = state().list_floor != nan_key || state().first_list_failed;
    const std::int32_t wanted = workspace().descriptor.input.program.opening.count;
    const bool listed = !tried && gather(floor_for_count(planning::count_before_edits(wanted)));
    best = listed ? best_in_list() : no_key;
    if (best == no_key) best = scan_again(scale_at(1), true);
  }
  write_once([&] { state().best = best; });
}

}  // namespace tombola::kernels::cuda::leader
