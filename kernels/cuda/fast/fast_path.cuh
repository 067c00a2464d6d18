#pragma once

// The fast path: what the home CTA does straight after a row's first scan, by a plan made before
// the launch. For most rows it ends with the result.
//
// A GPU takes about seven cycles for an instruction that waits for the one before, and after a
// forward pass each jump to other code waits for memory. So nothing here is asked for or
// dispatched: all warps run the same straight code, and each works out what it needs for itself.

#include "kernels/cuda/fast/first_list.cuh"
#include "kernels/cuda/fast/long_list.cuh"
#include "kernels/cuda/fast/raw_logprobs.cuh"
#include "kernels/cuda/fast/sorted_cut.cuh"
#include "kernels/cuda/fast/sorted_list.cuh"
#include "kernels/cuda/select/leader_opening.cuh"

namespace tombola::kernels::cuda {

/// For one warp, before a barrier.
__device__ inline void prepare_fast_path() {
  clear_tally();
  prepare_gather();
  prepare_correction();
  if (lane() != 0) return;
  workspace().state = {};
  workspace().unedited_top = 0;
  workspace().sorted_floor = nan_key;
  workspace().has_cut = workspace().is_complete = false;
}

/// The barrier after a row's first scan. The summary then has any edits that cannot wait.
__device__ inline void end_first_scan() {
  arrive_at_row();
  workspace().pass.scan.corrects_edits ? correct_with_cluster() : wait_for_row();
}

/// The rarer steps of a plan that come before its list. They are out of line, so that the code that
/// most rows run lies together. A barrier must follow.
__device__ __noinline__ inline void run_first_steps() {
  using List = FastPath::List;
  const FastPath& plan = workspace().descriptor.fast_path;
  const unsigned top = highest_maximum();
  if (!is_finite(top)) return;
  if (plan.weighs_raw) weigh_raw(from_ordered_bits(top));
  if (!plan.has_rare_step()) return;
  const Weigher weigher = workspace().pass.scan.weigher(from_ordered_bits(top));
  if (plan.list == List::sigma) {
    prepare_sigma();
  } else if (plan.list == List::typical) {
    prepare_typical();
  } else if (plan.draw == FastPath::Draw::plain_race) {
    race_by_blocks(true, all_unbanned(), weigher);
  } else {
    const TeamSum sum = sum_over_team<WholeCta>(share_of_mass<WholeCta>(shared_summary(), weigher));
    if (threadIdx.x == 0) note_row_mass(weigher.scale, sum.total);
  }
}

/// `FastPath::List`. A barrier must follow.
__device__ inline void draw_from_list(float top) {
  using List = FastPath::List;
  Workspace& space = workspace();
  const FastPath& plan = space.descriptor.fast_path;
  Key floor = choose_first_floor(top);
  if (floor == no_key && plan.list == List::sigma) return;
  int count =
      floor != no_key ? gather_few<WholeCta>(shared_summary().group_maxima, floor) : INT_MAX;
  if (count <= few_capacity) {
    __syncthreads();
    if (threadIdx.x == 0) {
      note_list(floor, count, true);
      space.state.best = space.by_order[0];
      space.sorted_floor = floor;
    }
  } else {
    if (plan.list == List::drawn) return;
    use_long_list(floor);
    __syncthreads();
    if (!sorts_long_list(plan)) return;
    floor = space.sorted_floor;
    count = few_capacity;
  }
  if (!plan.draws_from_list) return;
  const bool races = space.descriptor.input.program.gumbel;
  if (is_last_warp()) {
    leader::draw_from_sorted_list(floor, count);
    if (races) sync_cta();
  } else {
    if (plan.summarises) clear_survivor_mask();
    if (races) race_sorted();
  }
}

/// Whether the fast path has left nothing to do.
__device__ inline bool is_done() {
  const Workspace& space = workspace();
  const bool has_token = space.state.token >= 0;
  const bool wants_more = space.descriptor.input.program.top_logprobs >= 0;
  return space.is_complete || (has_token && !wants_more);
}

/// After it, all threads may ask `is_done`, and the leader has any result.
__device__ inline void run_fast_path() {
  using Draw = FastPath::Draw;
  Workspace& space = workspace();
  const FastPath& plan = space.descriptor.fast_path;
  if (plan.has_first_steps) {
    run_first_steps();
    __syncthreads();
  }
  if (const unsigned top_bits = highest_maximum(); is_finite(top_bits)) {
    const float top = from_ordered_bits(top_bits);
    if (plan.draw == Draw::plain_draw) {
      draw_by_blocks(true, all_unbanned(), space.pass.scan.weigher(top));
    } else if (plan.draw == Draw::best_token && is_last_warp()) {
      const Key best = leader::exact_best(bound_on_best(top_bits));
      if (lane() == 0) note_token(token_of(best));
    }
    if (plan.list != FastPath::List::none) draw_from_list(top);
  }
  __syncthreads();
  if (is_last_warp() && space.state.token >= 0) {
    write_once([&] { space.result = plain_result(space.state.token, space.descriptor.input); });
    if (plan.summarises) summarize_sorted();
  }
  if (plan.reports_raw) {
    add_raw_logprobs();
    __syncthreads();
  }
}

}  // namespace tombola::kernels::cuda
