#pragma once

// For a cut that keeps too many tokens for the list. One pass over the row sums, block by block,
// what is surely inside, and lists the tokens in doubt. The list then gives the exact cut, and with
// the sums the draw, so the row is not read again.

#include "kernels/cuda/scan/tile_sweep.cuh"
#include "kernels/cuda/select/gather.cuh"

namespace tombola::kernels::cuda {

/// The pass lists the whole group of the last key in doubt.
__device__ inline Key last_of_split() {
  return workspace().pass.extent.last & ~Key{group_size - 1};
}

template <DType dtype, bool is_plain>
__device__ __noinline__ void split_tiles() {
  using Tile = WarpTile<dtype>;
  const Pass& pass = workspace().pass;
  const TilePlace place = TilePlace::of(pass.leader_waits);
  const Key first_doubtful = pass.extent.first;
  const SaturatingWeigher weigher(pass.query.weigher.top, pass.query.weigher.scale);
  std::uint64_t* const block_sums = workspace().summary.block_sums;
  std::uint64_t total = 0;
  std::uint64_t sure = 0;
  unsigned doubtful = 0;
  const auto single = [&](Key key) {
    if (key > first_doubtful) {
      sure += quick_weight(pass.query.weigher, value_of(key));
    } else {
      doubtful |= 1U << token_of(key) % Tile::lane_tokens;
    }
  };
  const auto dense = [&](Tile& logits, float low, Token first) {
    const float least_sure = least_reaching(first_doubtful + 1, first);
    WeightSum sum;
    unsigned bits = 0;
    logits.visit_in_rounds(dtype, bits, [&](float logit, unsigned bit) {
      const bool is_sure = logit >= least_sure;
      sum.add(weigher, is_sure ? logit : -infinity);
      if (!is_sure && logit >= low) bits |= bit;
    });
    sure += sum.total(Tile::lane_tokens);
    total += sure;
    sure = sum_over_block(sure, dtype);
    if (first % block_size == 0) block_sums[first / block_size] = sure;
    append<list_capacity>(
        doubtful | logits.token_bits(bits), workspace().pass.found_by_cta,
        [&](int place, int bit) { workspace().listed_tokens()[place] = first + bit; });
    sure = doubtful = 0;
  };
  sweep_tiles<dtype, is_plain>(place, {pass.query.survivors.first, last_of_split()}, single, dense);
  total = warp_sum(total);
  if (lane() == 0) home_workspace().warp_sums[place.warp] = total;
}

/// For one thread: sets the keys in doubt, which lie among the survivors of the pass's query.
__device__ inline void prepare_split(KeyRange doubtful) {
  Pass& pass = workspace().pass;
  // A few more tokens in doubt let the pass compare logits alone.
  pass.extent = {larger(doubtful.first, doubtful.last) | (group_size - 1), doubtful.last};
  pass.found_by_cta = 0;
}

/// `PassKind::split`. It overwrites the summary's block sums with the weights of the survivors that
/// rank before those in doubt, and leaves each warp's total in `Workspace::warp_sums`. Each CTA
/// keeps the tokens in doubt that it has found.
__device__ inline void run_split() {
  with_kind_of_sweep(last_of_split(),
                     [&]<DType dtype, bool is_plain>() { split_tiles<dtype, is_plain>(); });
}

/// One thread calls it when a pass overwrites the summary's block sums.
__device__ inline void note_no_block_sums() {
  workspace().state.has_scan_sums = false;
  workspace().state.split.scale = 0;
}

/// Makes the list of the tokens that the split has found, if they fit, and notes the split. `warps`
/// took part in it. A barrier must follow.
template <class Team>
__device__ inline void list_split(int warps) {
  Workspace& space = workspace();
  const unsigned of_cta = lane() < cluster_size() ? workspace_of(lane()).pass.found_by_cta : 0;
  const auto count = static_cast<int>(__reduce_add_sync(all_lanes, of_cta));
  const std::uint64_t sure = reported_sum(warps);
  const Pass& pass = space.pass;
  if (threadIdx.x == 0) {
    note_no_list();
    note_no_block_sums();
    space.pass.list_count = count;
    const Key first = pass.query.survivors.first;
    const float scale = count <= list_capacity ? pass.query.weigher.scale : 0;
    space.state.split = {pass.extent, first >= space.state.best ? nan_key : first, sure, scale};
  }
  if (count > list_capacity) return;
  // Each CTA's tokens go to a power of two of threads.
  const int bits = highest_bit(Team::threads) - highest_bit(2 * cluster_size() - 1);
  const int rank = thread_index() >> bits;
  const auto found = static_cast<int>(__shfl_sync(all_lanes, of_cta, rank));
  Key* const end = space.list + __shfl_sync(all_lanes, warp_running_sum(of_cta), rank);
  const CandidateShare share{thread_index() - (rank << bits), 1 << bits, found, end - found};
  const std::uint32_t* const tokens = workspace_of(min(rank, cluster_size() - 1)).listed_tokens();
  key_many(share, pass.extent.last, [&](int index) { return static_cast<Token>(tokens[index]); });
}

}  // namespace tombola::kernels::cuda
