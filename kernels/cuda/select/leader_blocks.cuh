#pragma once

// How the leader works from sums over blocks: those of the whole row, or those of a large cut.

#include "kernels/cuda/select/leader_list.cuh"

namespace tombola::kernels::cuda::leader {

__device__ inline bool split_serves() { return state().split.serves(pass().query, state().best); }

/// Makes a split that serves the query.
__device__ __noinline__ inline void split_at_last_survivor() {
  const Key last = pass().query.survivors.last;
  write_once([&] { prepare_split({last, last}); });
  sweep_row(PassKind::split);
  run_pass(PassKind::list_split);
}

/// Runs a `PassKind::draw` or a `PassKind::race` for the pass's query.
__device__ inline Selected run_draw(PassKind kind, BlockMasses masses, Goal goal) {
  write_once([&] {
    pass().masses = masses;
    pass().goal = goal;
    if (masses != BlockMasses::of_scan || kind == PassKind::draw) note_no_block_sums();
  });
  run_pass(kind);
  return workspace().selected;
}

/// Answers a query of weights in id order from the block sums of a split.
__device__ inline Key select_from_split(Goal goal) {
  if (!split_serves()) split_at_last_survivor();
  const Key key = run_draw(PassKind::draw, BlockMasses::of_split, goal).key;
  return key != no_key ? make_key(0, token_of(key)) : no_key;
}

}  // namespace tombola::kernels::cuda::leader
