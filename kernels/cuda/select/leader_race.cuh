#pragma once

// The leader's part of the gumbel draw (kernels/stages/race.hpp), for the query in `pass().query`.
// `bits` are the row's random bits, and a result is the winner's key in the race.

#include "kernels/cuda/select/leader_blocks.cuh"

namespace tombola::kernels::cuda::leader {

/// Races the tokens of the block that won `run_race_blocks`.
__device__ __noinline__ inline Key race_in_winning_block(std::uint64_t bits) {
  const Key block = best_of_warps();
  if (block == no_key) return no_key;
  const Token first = token_of(block) * block_size + lane() * vec_size;
  prefetch_vec(pass().scan.row, first / vec_size);
  const Race race{bits, RaceLevel::token};
  const PhiloxWords low = race.words(first / Race::ids_per_call);
  const PhiloxWords high = race.words(first / Race::ids_per_call + 1);
  const std::uint32_t words[] = {low.w0,  low.w1,  low.w2,  low.w3,
                                 high.w0, high.w1, high.w2, high.w3};
  const Vec8 vec = read_block(token_of(block));
  std::uint64_t amounts[vec_size];
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    amounts[i] = amount_if_in(pass().query, make_key(vec.logits[i], first + i));
  }

  // A key takes long to compute. So in each round a lane enters only its most promising token that
  // may still beat the best so far, and the second round seldom finds any.
  Key best = no_key;
  unsigned entered = 0;
  while (true) {
    const float to_beat = best != no_key ? value_of(best) : 0;
    float promise = -1;
    int chosen = 0;
    std::uint64_t amount = 0;
    std::uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      const float score =
          __fdividef(static_cast<float>(amounts[i]), static_cast<float>(words[i]) + 1);
      if ((entered >> i & 1) == 0 && Race::may_reach(to_beat, amounts[i], words[i]) &&
          score > promise) {
        promise = score;
        chosen = i;
        amount = amounts[i];
        word = words[i];
      }
    }
    if (!__any_sync(all_lanes, amount != 0)) return best;
    if (amount != 0) entered |= 1U << chosen;
    best = larger(best, warp_max(race.key(amount, first + chosen, word)));
  }
}

/// Both levels of the race, for a query that the sorted list covers. It has `count` keys.
__device__ __noinline__ inline Key race_sorted(int count, std::uint64_t bits) {
  const Key* const listed = workspace().by_id;
  std::uint64_t* const amounts = workspace().few;
  const auto block_at = [&](int i) {
    return listed[i] != no_key ? token_of(listed[i]) / block_size : -1;
  };
#pragma unroll 1
  for (int i = lane(); i < count; i += warp_size)
    amounts[i] = amount_if_in(pass().query, listed[i]);
  __syncwarp();

  // A token's block is raced together with the token, since the two take no longer than one.
  Key best_block = no_key;
  Key best_token = no_key;
#pragma unroll 1
  for (int i = lane(); i < count; i += warp_size) {
    const int block = block_at(i);
    if (block < 0) break;
    std::uint64_t mass = 0;
    for (int other = i; other < count && block_at(other) == block; ++other) mass += amounts[other];
    for (int other = i - 1; other >= 0 && block_at(other) == block; --other) mass += amounts[other];
    const Key of_block = key_in_race({bits, RaceLevel::block}, mass, block);
    const Key of_token = key_in_race({bits, RaceLevel::token}, amounts[i], token_of(listed[i]));
    if (of_block > best_block || (of_block == best_block && of_token > best_token)) {
      best_block = of_block;
      best_token = of_token;
    }
  }
  return warp_max(best_block == warp_max(best_block) ? best_token : no_key);
}

/// Sets the query to every token of an uncut row.
__device__ inline void ask_for_whole_row(const Weigher& weigher) {
  write_once([&] {
    Query& query = pass().query = {};
    query.survivors.last = last_key_at(-FLT_MAX);
    query.measure = Measure::weight;
    query.weigher = weigher;
  });
}

/// Sets the arguments of a `PassKind::race`.
__device__ inline void prepare_race(BlockMasses masses, std::uint64_t bits) {
  write_once([&] {
    pass().masses = masses;
    pass().goal.value = bits;
    if (masses != BlockMasses::of_scan) pass().scan.plain.scale = 0;  // The row's block sums go.
    state().split.scale = 0;
  });
}

__device__ inline Key race_blocks(BlockMasses masses, std::uint64_t bits) {
  prepare_race(masses, bits);
  run_pass(PassKind::race);
  return race_in_winning_block(bits);
}

/// Races the tokens of any query.
__device__ __noinline__ inline Key race(std::uint64_t bits) {
  const Query& query = pass().query;
  const bool weighs = query.measure == Measure::weight;
  BlockMasses masses = BlockMasses::of_split;
  if (!weighs || !split_serves()) {
    if (cover()) {
      if (state().list_is_sorted) return race_sorted(pass().list_count, bits);
      masses = BlockMasses::of_list;
    } else if (weighs) {
      split_at_last_survivor();
    } else {
      run_pass(PassKind::sum_blocks, true);
      masses = BlockMasses::summed;
    }
  }
  return race_blocks(masses, bits);
}

}  // namespace tombola::kernels::cuda::leader
