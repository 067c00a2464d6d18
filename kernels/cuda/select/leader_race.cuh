#pragma once

// The leader's part of the gumbel draw (kernels/stages/race.hpp), for the query in `pass().query`.
// `bits` are the row's random bits, and a result is the winner's key in the race.

#include "kernels/cuda/select/leader_blocks.cuh"

namespace tombola::kernels::cuda::leader {

/// Both levels of the race, for a query that the sorted list covers. It has `count` keys.
/// `amount_of(key)` is 0 for a key that the query leaves out.
template <class Amount>
__device__ inline Key race_sorted(int count, std::uint64_t bits, const Amount& amount_of) {
  const Key* const listed = workspace().by_id;
  std::uint64_t* const amounts = workspace().few;
  // A hole has the id -1, which gives a block that no token has.
  const auto block_at = [&](int i) {
    return static_cast<int>(static_cast<unsigned>(token_of(listed[i])) / block_size);
  };
#pragma unroll 1
  for (int i = lane(); i < count; i += warp_size) amounts[i] = amount_of(listed[i]);
  __syncwarp();

  // The blocks race first, each entered by all of its tokens, and then the winner's tokens. The two
  // rounds share their code, which the fast path has little room for.
  Key winner = no_key;
#pragma unroll 1
  for (RaceLevel level = RaceLevel::block;; level = RaceLevel::token) {
    Key best = no_key;
#pragma unroll 1
    for (int i = lane(); i < count; i += warp_size) {
      const int block = block_at(i);
      std::uint64_t amount = amounts[i];
      if (amount == 0 || (level == RaceLevel::token && block != token_of(winner))) continue;
      if (level == RaceLevel::block) {
#pragma unroll 1
        for (int other = i + 1; other < count && block_at(other) == block; ++other)
          amount += amounts[other];
#pragma unroll 1
        for (int other = i - 1; other >= 0 && block_at(other) == block; --other)
          amount += amounts[other];
      }
      const std::int32_t id = level == RaceLevel::block ? block : token_of(listed[i]);
      best = larger(best, key_in_race({bits, level}, amount, id));
    }
    winner = warp_max(best);
    if (level == RaceLevel::token || winner == no_key) return winner;
  }
}

/// Races the tokens of any query.
__device__ __noinline__ inline Key race(std::uint64_t bits) {
  const Query& query = pass().query;
  const bool weighs = query.measure == Measure::weight;
  BlockMasses masses = BlockMasses::of_split;
  if (!weighs || !split_serves()) {
    if (cover()) {
      if (state().list_is_sorted) {
        return race_sorted(pass().list_count, bits,
                           [&](Key key) { return amount_if_in(query, key); });
      }
      masses = BlockMasses::of_list;
    } else if (weighs) {
      split_at_last_survivor();
    } else {
      run_pass(PassKind::sum_blocks, true);
      masses = BlockMasses::summed;
    }
  }
  return draw_by_blocks(PassKind::race, masses, {.value = bits}).key;
}

}  // namespace tombola::kernels::cuda::leader
