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
  workspace().sorted_floor = nan_key;
  workspace().is_done = false;
}

/// `FastPath::Draw`
__device__ inline void draw_from_whole_row() {
  using enum FastPath::Draw;
  Workspace& space = workspace();
  const FastPath::Draw kind = space.descriptor.fast_path.draw;
  const Weigher weigher = space.pass.scan.weigher(highest_logit());
  if (kind == plain_draw) {
    draw_by_blocks(true, all_unbanned(), weigher);
  } else if (kind == mass) {
    const TeamSum sum = sum_over_team<WholeCta>(share_of_mass<WholeCta>(shared_summary(), weigher));
    if (threadIdx.x == 0) note_row_mass(weigher.scale, sum.total);
  } else if (is_last_warp()) {
    const Key best = leader::exact_best(best_of_scan());
    if (lane() == 0) note_token(token_of(best));
  }
}

__device__ inline void clear_survivor_mask(std::int32_t* mask) {
#pragma unroll 1
  for (int word = static_cast<int>(threadIdx.x); mask != nullptr && word * 32 < leader::size();
       word += cta_threads) {
    mask[word] = 0;
  }
}

/// The steps of a plan that come before its list, or take the place of one. They are out of line,
/// so that the code that most rows run lies together.
__device__ __noinline__ inline void run_first_steps() {
  using List = FastPath::List;
  const RowDescriptor& descriptor = workspace().descriptor;
  const FastPath& plan = descriptor.fast_path;
  if (!is_finite(highest_maximum())) return;
  if (plan.weighs_raw) weigh_raw();
  if (plan.draw != FastPath::Draw::none) draw_from_whole_row();
  if (plan.summarises) clear_survivor_mask(descriptor.input.outputs.mask);
  if (plan.list == List::sigma) prepare_sigma();
  if (plan.list == List::typical) prepare_typical();
}

__device__ __noinline__ inline void run_correction() {
  correct_summary<WholeCta>(shared_summary());
}

/// `FastPath::List`
__device__ inline void draw_from_list(float top) {
  Workspace& space = workspace();
  const FastPath& plan = space.descriptor.fast_path;
  Key floor = choose_first_floor(top);
  if (floor == no_key && plan.list == FastPath::List::sigma) return;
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
    use_long_list(floor);
    __syncthreads();
    if (!sorts_long_list(plan)) return;
    floor = space.sorted_floor;
    count = few_capacity;
  }
  if (is_last_warp() && plan.draws_from_list) leader::draw_from_sorted_list(floor, count);
}

/// It ends with a barrier, after which `Workspace::is_done` says whether there is a result.
__device__ inline void run_fast_path() {
  const FastPath& plan = workspace().descriptor.fast_path;
  if (plan.corrects_edits) {
    run_correction();
    __syncthreads();
  }
  if (plan.has_first_steps) {
    run_first_steps();
    __syncthreads();
  }
  if (const unsigned top = highest_maximum(); plan.list != FastPath::List::none && is_finite(top)) {
    draw_from_list(from_ordered_bits(top));
  }
  __syncthreads();
  if (plan.reports_raw) {
    add_raw_logprobs();
    __syncthreads();
  }
}

}  // namespace tombola::kernels::cuda
