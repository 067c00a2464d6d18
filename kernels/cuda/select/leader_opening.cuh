#pragma once

// How the leader gets from a scan to the row's best key.

#include "kernels/cuda/select/leader_blocks.cuh"

namespace tombola::kernels::cuda::leader {

/// The best key, given the bound that a scan with all of its edits found.
__device__ inline Key exact_best(Key bound) {
  if (bound == no_key || bound == nan_key) return bound;
  const RowSource& row = pass().scan.row;
  const Token first = token_of(bound);
  if (row.is_unedited()) {
    float logit[1];
    read_unedited_logits(row, {min(first + lane(), row.size - 1)}, logit);
    return bound - lowest_bit(__ballot_sync(all_lanes, logit[0] >= value_of(bound)));
  }
  const unsigned hits = read_block(first / block_size).from(value_of(bound));
  const int offset = hits != 0 ? lane() * vec_size + lowest_bit(hits) : block_size;
  return make_key(value_of(bound),
                  first / block_size * block_size + __reduce_min_sync(all_lanes, offset));
}

/// With the edits that the last scan had or deferred, or else with none from now on. Returns the
/// best key.
__device__ __noinline__ inline Key scan_again(float mass_scale, bool edited) {
  const Opening opening{.mass_scale = mass_scale, .edited = edited};
  write_once([&] { pass().scan = ScanDescriptor::make(pass().scan.row, opening, false); });
  run_pass(PassKind::scan, true);
  const Key bound = best_of_scan();
  const Key best = exact_best(bound);
  write_once([&] {
    RowState& row = state() = {};
    row.scan_best = bound;
    row.best = best;
    row.token = -1;
    row.list_floor = nan_key;
  });
  return best;
}

/// Finds the best key, if the fast path has not.
__device__ inline void complete_opening() {
  if (state().best != no_key) return;
  Key best = state().scan_best;
  if (!pass().scan.defers_edits || best == no_key || best == nan_key) {
    best = exact_best(best);
  } else {
    const bool tried = state().list_floor != nan_key || state().first_list_failed;
    const bool listed = !tried && gather(floor_for_count(workspace().descriptor.fast_path.count));
    best = listed ? best_in_list() : no_key;
    if (best == no_key) best = scan_again(0, true);
  }
  write_once([&] { state().best = best; });
}

}  // namespace tombola::kernels::cuda::leader
