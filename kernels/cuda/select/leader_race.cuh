#pragma once

// The leader's part of the gumbel draw (kernels/stages/race.hpp), for the query in `pass().query`.
// `bits` are the row's random bits, and a result is the winner's key in the race.

#include "kernels/cuda/select/leader_blocks.cuh"

namespace tombola::kernels::cuda::leader {

/// Races the tokens of any query.
__device__ __noinline__ inline Key race(std::uint64_t bits) {
  const Query& query = pass().query;
  const bool weighs = query.measure == Measure::weight;
  BlockMasses masses = BlockMasses::of_split;
  if (!weighs || !split_serves()) {
    if (cover()) {
      masses = BlockMasses::of_list;
    } else if (weighs) {
      split_at_last_survivor();
    } else {
      run_pass(PassKind::sum_blocks, true);
      masses = BlockMasses::summed;
    }
  }
  return run_draw(PassKind::race, masses, {.value = bits}).key;
}

}  // namespace tombola::kernels::cuda::leader
