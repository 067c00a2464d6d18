#pragma once

// The fast path's raw logprobs, for a row whose first scan saw its logits as the model gave them.

#include "kernels/cuda/select/leader_list.cuh"
#include "kernels/cuda/select/leader_sorted.cuh"
#include "kernels/stages/distribution.hpp"

namespace tombola::kernels::cuda {

/// Adds up the row's mass at temperature 1, before a pass overwrites the sums of its blocks.
__device__ inline void weigh_raw(float top) {
  Workspace& space = workspace();
  Summary summary = shared_summary();
  if (space.pass.scan.weighs_raw) summary.block_sums = space.raw_block_sums;
  const Weigher weigher = Weigher::make(top, raw_opening().mass_scale);
  const std::uint64_t mass = warp_sum_narrow(share_of_mass<WholeCta>(summary, weigher));
  if (const int warp = warp_index(); lane() == 0) space.warp_raw_masses[warp] = mass;
  __syncthreads();
}

__device__ inline std::uint64_t raw_mass() {
  return warp_sum(lane() < cta_warps ? workspace().warp_raw_masses[lane()] : 0);
}

/// The number of tokens that rank before a key that the sorted list lacks.
__device__ __noinline__ inline int count_before(Key key) {
  Workspace& space = workspace();
  if (space.state.list_floor <= key) {
    int count = 0;
    visit_list<WholeCta>(space.pass.list_count, [&](Key listed) { count += listed > key ? 1 : 0; });
    count = __reduce_add_sync(all_lanes, count);
    if (const int warp = warp_index(); lane() == 0) space.warp_sums[warp] = count;
    __syncthreads();
    return static_cast<int>(reported_sum(cta_warps));
  }
  if (threadIdx.x == 0) space.pass.floor = key + 1;
  run_cluster_pass<run_count>(PassKind::count);
  return static_cast<int>(reported_sum(cluster_size() * cta_warps));
}

/// Adds the logprobs to the result, unless the best tokens are wanted and not in hand. The whole
/// home CTA calls it after a barrier, and one must follow.
__device__ __noinline__ inline void add_raw_logprobs() {
  Workspace& space = workspace();
  const RowDescriptor& descriptor = space.descriptor;
  const Token token = space.state.token;
  if (token < 0) return;
  const LoadedLogit logit(descriptor.scan.row, token);
  const float top_logit = highest_logit();
  const KeyRange unbanned{nan_key, last_key_at(top_logit - ban_distance)};
  const int wanted = descriptor.input.program.top_logprobs;
  const bool has_best = wanted == 0 || space.sorted_floor <= unbanned.last ||
                        (space.sorted_floor != nan_key && space.by_order[wanted - 1] != no_key);
  if (!has_best) return;
  const Key key = make_key(logit.masked(descriptor.scan.row, token), token);
  const bool is_sorted = key >= space.sorted_floor;
  const bool is_best = descriptor.fast_path.draw == FastPath::Draw::best_token;
  const int counted = is_sorted || is_best ? 0 : count_before(key);
  if (!is_last_warp()) return;

  const int rank = (is_sorted ? leader::count_sorted({nan_key, key + 1}) : counted) + 1;
  const double log2_mass =
      log2_of_mass(descriptor.fast_path.weighs_raw ? raw_mass() : space.state.row_mass);
  const Weigher weigher{top_logit, raw_opening().mass_scale};
  const int top_count = wanted > 0 ? min(leader::count_sorted(unbanned), wanted) : 0;
  auto* const top = reinterpret_cast<TokenLogprob*>(space.few);
  share_out(top_count, [&](int i) {
    const Key listed = space.by_order[i];
    top[i] = {token_of(listed), logprob_of(value_of(listed), weigher, log2_mass)};
    descriptor.report.top[i] = top[i];
  });
  const float logprob = logprob_of(value_of(key), weigher, log2_mass);
  write_once([&] {
    space.result.logprob = logprob;
    space.result.rank = rank;
    space.result.top_count = top_count;
    space.is_complete = true;
  });
  write_logprobs(space.launch.arrays, descriptor.report.position, logprob, rank, top, top_count);
}

}  // namespace tombola::kernels::cuda
