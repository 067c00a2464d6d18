#pragma once

// What the fast path does, besides the usual draw, with the survivors of a sorted list. It finds
// them in `Workspace::cut`.

#include "kernels/cuda/fast/listed_stages.cuh"

namespace tombola::kernels::cuda {

/// The workers' gumbel draw (kernels/stages/race.hpp). Each listed token has two threads, so that
/// both levels are raced at once: one enters its block, and one the token. They make their variates
/// while the leader runs the stages, which it ends with `sync_cta`. A barrier must follow.
__device__ __noinline__ inline void race_sorted() {
  Workspace& space = workspace();
  const int thread = thread_index();
  const bool enters_block = thread < few_capacity;
  const int index = thread % few_capacity;
  const Key listed = thread < 2 * few_capacity ? space.by_id[index] : no_key;
  const auto block_of = [](Key key) { return static_cast<int>(group_of(key) / groups_per_block); };
  const int block = block_of(listed);
  const std::int32_t id = enters_block ? block : token_of(listed);
  std::uint64_t* const block_sums = shared_summary().block_sums;
  float variate = 1;
  if (listed != no_key) {
    const bool is_first = index == 0 || block_of(space.by_id[index - 1]) != block;
    if (enters_block && is_first) block_sums[block] = 0;
    const RaceLevel level = enters_block ? RaceLevel::block : RaceLevel::token;
    variate = variate_in({space.descriptor.input.random.draw, level}, id);
  }
  if (thread == 0) note_no_block_sums();
  sync_cta();
  if (!space.has_cut) return;

  std::uint64_t amount = weight_if_in(space.cut.survivors, space.cut.weigher, listed);
  const bool adds = enters_block && amount != 0;
  if (adds) add_in_halves(block_sums[block], amount);
  sync_workers();
  if (adds) amount = block_sums[block];
  const Key key = Race::key_of(amount, id, variate);
  // The first round finds the winning block, and the second the winner among its tokens.
  Key winner = no_key;
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    const bool runs = round == 0 ? enters_block : !enters_block && block == token_of(winner);
    const Key best = warp_max(runs ? key : no_key);
    Key* const bests = space.few + round * cta_warps;
    if (lane() == 0) bests[thread / warp_size] = best;
    sync_workers();
    winner = warp_max(bests[min(lane(), worker_warps - 1)]);
  }
  if (thread == 0) note_token(token_of(winner));
}

/// The workers do this while the leader runs the stages.
__device__ __noinline__ inline void clear_survivor_mask() {
  std::int32_t* const mask = workspace().descriptor.input.outputs.mask;
#pragma unroll 1
  for (int word = thread_index(); mask != nullptr && word * 32 < leader::size();
       word += worker_threads) {
    mask[word] = 0;
  }
}

/// The leader adds what the row wants to know of its final distribution, once it has its token.
__device__ __noinline__ inline void summarize_sorted() {
  Workspace& space = workspace();
  const KeyRange survivors = space.cut.survivors;
  const Weigher weigher = space.cut.weigher;
  const DrawInput& input = space.descriptor.input;
  Totals totals;
  unsigned drawn_bits = 0;
#pragma unroll 1
  for (int i = lane(); i < few_capacity && space.by_order[i] >= survivors.last; i += warp_size) {
    const Key key = space.by_order[i];
    if (key > survivors.first) continue;
    totals.amount += weigher.weight(value_of(key));
    totals.moment += weigher.split_information(value_of(key)).joined();
    const auto token = static_cast<unsigned>(token_of(key));
    if (input.outputs.mask != nullptr) atomicOr(input.outputs.mask + token / 32, 1 << token % 32);
    if (token_of(key) == space.state.token) drawn_bits = static_cast<unsigned>(key >> 32);
  }
  totals = {.amount = warp_sum_narrow(totals.amount), .moment = warp_sum_narrow(totals.moment)};
  const float drawn = from_ordered_bits(__reduce_max_sync(all_lanes, drawn_bits));
  const float logprob = logprob_of(drawn, weigher, log2_of_mass(totals.amount));
  const float entropy = Entropy::of(totals).nats();
  if (lane() != 0) return;
  if (input.wants_entropy() || input.outputs.mask != nullptr) space.result.entropy = entropy;
  if (input.outputs.entropy != nullptr) *input.outputs.entropy = entropy;
  if (input.outputs.logprob != nullptr) *input.outputs.logprob = logprob;
}

}  // namespace tombola::kernels::cuda
