#pragma once

// A draw that first picks a block, and then one of its tokens, a token to a thread. It goes by the
// running sum, or by the race of the gumbel draw (kernels/stages/race.hpp).

#include "kernels/cuda/scan/sweep.cuh"
#include "kernels/cuda/select/gather.cuh"
#include "kernels/stages/race.hpp"

namespace tombola::kernels::cuda {

__device__ inline float variate_in(const Race& race, std::int32_t id) {
  return race.variate(id, Race::word_of(race.words(id / Race::ids_per_call), id));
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

/// Makes the summary's block sums those of a query, from the list's `count` keys and any sums of a
/// split. `amount_of(key)` is 0 for a key that the query leaves out.
template <class Team, class Amount>
__device__ inline void sum_listed(const Summary& summary, BlockMasses masses, int count,
                                  const Amount& amount_of) {
  if (masses == BlockMasses::of_list) {
    const int blocks = block_count(workspace().pass.scan.row.size);
    for (int block = static_cast<int>(threadIdx.x); block < blocks; block += Team::threads) {
      summary.block_sums[block] = 0;
    }
    Team::sync();
  }
  visit_scattered<Team>(count, [&](int index) {
    const Key key = workspace().list[index];
    if (const std::uint64_t amount = amount_of(key); amount != 0) {
      add_in_halves(summary.block_sums[static_cast<unsigned>(token_of(key)) / block_size], amount);
    }
  });
  Team::sync();
}

__device__ inline KeyRange all_unbanned() { return {nan_key, last_key_at(-FLT_MAX)}; }

/// The rank key of this thread's token of a block, or `no_key` if it has none.
__device__ inline Key key_in_block(int block) {
  const RowSource& row = workspace().pass.scan.row;
  const Token token = block * block_size + static_cast<int>(threadIdx.x);
  if (threadIdx.x >= block_size || token >= row.size) return no_key;
  // Applying an edit takes more code than the fast path has room for.
  const bool has_edits = row.slot.marked != nullptr;
  return make_key(has_edits ? read_logit_apart(token) : LoadedLogit(row, token).masked(row, token),
                  token);
}

/// Finds the survivor at which the weights, in id order, reach the goal. They are those of the
/// scan, or else the summary has their sums. Either way it uses those sums up. Its rank key goes to
/// `Workspace::selected` with the total weight, and a barrier must follow.
template <class Team>
__device__ inline void draw_by_sums(const Summary& summary, bool of_scan, KeyRange survivors,
                                    const Weigher& weigher, Goal goal) {
  Workspace& space = workspace();
  const int blocks = block_count(space.pass.scan.row.size);
  const int run = (blocks + Team::threads - 1) / Team::threads;
  const int first = static_cast<int>(threadIdx.x) * run;
  std::uint64_t mine = 0;
#pragma unroll 1
  for (int block = first; block < min(first + run, blocks); ++block) {
    mine += of_scan ? block_mass(summary, weigher, block) : summary.block_sums[block];
    summary.block_sums[block] = mine;
  }
  const TeamSum of_blocks = sum_over_team<Team>(mine);
  const std::uint64_t wanted = goal.amount(of_blocks.total);
  if (threadIdx.x == 0) space.selected = {no_key, of_blocks.total};
  if (of_blocks.total < wanted) return;
  if (of_blocks.before < wanted && wanted <= of_blocks.before + mine) {
    std::uint64_t before = 0;
    int block = first;
#pragma unroll 1
    while (of_blocks.before + summary.block_sums[block] < wanted)
      before = summary.block_sums[block++];
    space.found = {.rest = wanted - of_blocks.before - before, .index = block};
  }
  Team::sync();

  // The scan has weighed the block against its own maximum, and scaled the sum.
  const Found found = space.found;
  const Key key = key_in_block(found.index);
  const float top = of_scan ? from_ordered_bits(summary.block_maxima[found.index]) : weigher.top;
  const std::uint64_t of_top = quick_weight(weigher, top);
  const std::uint64_t weight = quick_weight(Weigher{top, weigher.scale, weigher.lowest},
                                            survivors.contains(key) ? value_of(key) : -infinity);
  const std::uint64_t before = sum_over_team<Team>(weight).before;
  if (scaled_block_sum(before, of_top) < found.rest &&
      scaled_block_sum(before + weight, of_top) >= found.rest) {
    space.selected.key = key;
  }
}

/// Returns the winner's key in the race, or `no_key` if no token has an amount. A block's mass is
/// that of the scan, by `weigher`, or else its sum in the summary.
template <class Team, class Amount>
__device__ inline Key draw_by_race(const Summary& summary, bool of_scan, const Weigher& weigher,
                                   std::uint64_t bits, const Amount& amount_of) {
  const int thread = static_cast<int>(threadIdx.x);
  int entrants = block_count(workspace().pass.scan.row.size);
  int first_id = 0;
#pragma unroll 1
  for (RaceLevel level = RaceLevel::block;; level = RaceLevel::token) {
    Key best = no_key;
#pragma unroll 1
    for (int i = thread; i < entrants; i += Team::threads) {
      const std::uint64_t amount = level == RaceLevel::token
                                       ? amount_of(key_in_block(first_id / block_size))
                                   : of_scan ? block_mass(summary, weigher, i)
                                             : summary.block_sums[i];
      const std::int32_t id = first_id + i;
      best = larger(best, Race::key_of(amount, id, variate_in({bits, level}, id)));
    }
    best = warp_max(best);
    if (const int warp = warp_index(); lane() == 0) workspace().warp_best[warp] = best;
    Team::sync();
    const Key winner = best_of_warps<Team>();
    if (level == RaceLevel::token || winner == no_key) return winner;
    Team::sync();
    entrants = block_size;
    first_id = token_of(winner) * block_size;
  }
}

/// The workers' `PassKind::race` or `PassKind::draw`, for the pass's query.
__device__ __noinline__ inline void run_block_draw() {
  const Pass& pass = workspace().pass;
  const Query& query = pass.query;
  const Summary& summary = workspace().summary;
  const auto amount_of = [&](Key key) { return amount_if_in(query, key); };
  if (pass.masses == BlockMasses::of_list || pass.masses == BlockMasses::of_split) {
    sum_listed<Workers>(summary, pass.masses, pass.list_count, amount_of);
  }
  const bool of_scan = pass.masses == BlockMasses::of_scan;
  if (pass.kind == PassKind::draw) {
    return draw_by_sums<Workers>(summary, of_scan, query.survivors, query.weigher, pass.goal);
  }
  const Key winner =
      draw_by_race<Workers>(summary, of_scan, query.weigher, pass.goal.value, amount_of);
  if (threadIdx.x == 0) workspace().selected.key = winner;
}

}  // namespace tombola::kernels::cuda
