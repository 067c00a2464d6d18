#pragma once

// The workers' part of the gumbel draw (kernels/stages/race.hpp): the race among a row's blocks.

#include "kernels/cuda/scan/sweep.cuh"
#include "kernels/cuda/select/visit.cuh"
#include "kernels/stages/race.hpp"

namespace tombola::kernels::cuda {

__device__ inline Key key_in_race(const Race& race, std::uint64_t amount, std::int32_t id) {
  return race.key(amount, id, Race::word_of(race.words(id / Race::ids_per_call), id));
}

/// The amount of the token with this rank key, or 0 if the query leaves it out.
__device__ inline std::uint64_t amount_if_in(const Query& query, Key key) {
  return order_key_in(query, key) != no_key ? amount_in(query, key) : 0;
}

/// Overwrites the summary's block sums with the amounts of any query.
__device__ inline void run_sum_blocks(const WorkerPlace& place, const Pass& pass) {
  sweep(pass.scan.row, share_of(place, pass.scan.row), -infinity, [&](const Vec8& vec, int block) {
    std::uint64_t sum = 0;
#pragma unroll 1
    for (int i = 0; i < vec_size; ++i) {
      sum +=
          amount_if_in(pass.query, make_key(vec.at(i), block * block_size + lane() * vec_size + i));
    }
    sum = warp_sum_narrow(sum);
    if (lane() == 0) place.summary.block_sums[block] = sum;
  });
}

/// Races the blocks, with the first CTA. Each warp leaves its winner in `Workspace::warp_best`.
__device__ __noinline__ inline void run_race_blocks(BlockMasses masses, std::uint64_t bits) {
  const Pass& pass = workspace().pass;
  const Summary& summary = workspace().summary;
  const int blocks = block_count(pass.scan.row.size);
  const int thread = static_cast<int>(threadIdx.x);
  if (masses == BlockMasses::of_list) {
    for (int block = thread; block < blocks; block += worker_threads) summary.block_sums[block] = 0;
    sync_workers();
  }
  if (masses == BlockMasses::of_list || masses == BlockMasses::of_split) {
    visit_list(pass, [&](Key key) {
      const std::uint64_t amount = amount_if_in(pass.query, key);
      if (amount != 0) add_in_halves(summary.block_sums[token_of(key) / block_size], amount);
    });
    sync_workers();
  }
  const Weigher weigher = pass.scan.weigher(from_ordered_bits(highest_maximum()));
  Key best = no_key;
#pragma unroll 1
  for (int block = thread; block < blocks; block += worker_threads) {
    const std::uint64_t mass = masses == BlockMasses::of_scan ? block_mass(summary, weigher, block)
                                                              : summary.block_sums[block];
    best = larger(best, key_in_race({bits, RaceLevel::block}, mass, block));
  }
  best = warp_max(best);
  if (const int warp = warp_index(); lane() == 0) workspace().warp_best[warp] = best;
}

}  // namespace tombola::kernels::cuda
