#pragma once

// The fast path: what the first CTA does straight after a row's first scan, by a plan made before
// the launch. For most rows it ends with the token.
//
// A GPU takes about seven cycles for an instruction that waits for the one before, and several
// times that for a branch. So nothing here is asked for or dispatched.

#include "kernels/cuda/select/leader_opening.cuh"
#include "kernels/cuda/select/leader_usual.cuh"

namespace tombola::kernels::cuda {

__device__ inline Summary shared_summary() {
  return Summary::at(summary_memory(), workspace().pass.scan.row.size);
}

__device__ inline bool is_long(int count) { return count > few_capacity && count <= list_capacity; }

/// The workers' side. It meets `leader::run_fast_path`.
__device__ inline void serve_fast_path() {
  using enum FastPath::Kind;
  Workspace& space = workspace();
  const RowDescriptor& descriptor = space.descriptor;
  const FastPath plan = descriptor.fast_path;
  const FastPath::Kind kind = plan.kind;
  const auto* const maxima = reinterpret_cast<const std::uint32_t*>(summary_memory());
  if (__builtin_expect(descriptor.scan.weighs_raw, 0))
    run_weigh_raw(descriptor.scan.row.size, shared_summary());
  if (kind == count) {
    run_count_maxima(maxima, descriptor.scan.row.size, plan.count);
  } else if (kind == nucleus) {
    run_nucleus_estimate(descriptor.scan, shared_summary());
  } else if (kind == mass || kind == plain_draw) {
    run_weigh_blocks(descriptor.scan, shared_summary(), cta_warps);
  } else if (__builtin_expect(kind == plain_race, 0)) {
    run_race_blocks(BlockMasses::of_scan, descriptor.input.random.draw);
  }
  sync_cta();
  if (kind < count) return;
  sync_cta();
  const Key floor = space.pass.floor;
  const bool narrows =
      floor != no_key && is_long(run_gather<false>(maxima, floor)) && descriptor.fast_path.is_usual;
  sync_cta();
  if (narrows) serve_usual_stages();
}

namespace leader {

/// What a fast path found.
struct FastPathResult {
  Key bound = no_key;  ///< As `best_of_scan`.
  Key floor = no_key;  ///< Of the list, if one was gathered.
  Key best = no_key;   ///< In the list.
  std::uint64_t row_mass = 0;
  int count = 0;
  bool gave_up = false;  ///< The list would have been too long.
  Token token = -1;
};

/// Sets the floor of the first list, and on the way the row's mass if that is needed for it.
__device__ inline void choose_first_floor(const FastPath& plan, FastPathResult& result) {
  Workspace& space = workspace();
  const float top = value_of(result.bound);
  if (plan.kind == FastPath::Kind::count) {
    const float lowest = lowest_maximum();
    const Depths depths = depths_of_maxima(top, lowest);
    sync_cta();
    const Key floor = floor_of_counted(depths, min(plan.count, plan.most_groups));
    result.gave_up = plan.count > list_capacity;
    result.floor = result.gave_up || top == lowest ? no_key : floor;
  } else if (plan.kind == FastPath::Kind::gap) {
    result.floor = last_key_at(fmaxf(top + plan.bound, -FLT_MAX));
    sync_cta();
  } else {
    run_nucleus_estimate(space.descriptor.scan, shared_summary());
    sync_cta();
    result.row_mass = warp_sum(lane() < cta_warps ? space.warp_sums[lane()] : 0);
    result.floor = floor_of_nucleus(space.descriptor.scan.weigher(top), result.row_mass, plan);
    result.gave_up = result.floor == no_key;
  }
}

/// Has the list gathered, and draws from it if the stages are the usual ones.
__device__ inline void use_first_list(const FastPath& plan, FastPathResult& result) {
  Workspace& space = workspace();
  if (lane() == 0) space.pass.floor = result.floor;
  sync_cta();
  const Program program = space.descriptor.input.program;
  const std::uint64_t bits = space.descriptor.input.random.draw;
  sync_cta();
  if (result.floor == no_key) return;
  result.count = space.collected;
  result.best = space.by_order[0];
  const auto list = [&] {
    return FirstList{result.floor, result.best, result.count, result.row_mass};
  };
  if (result.count <= few_capacity) {
    if (plan.is_usual) result.token = draw_from_list<true>(list(), plan.stages, program, bits);
    return;
  }
  const bool fits = is_long(result.count);
  // After a gap, the first `select` may well ask for a shorter list.
  result.gave_up = !fits && plan.kind != FastPath::Kind::gap;
  result.best = fits ? best_of_warps() : no_key;
  if (!fits || !plan.is_usual) return;
  result.token = draw_from_long_list(list(), plan.stages, space.descriptor.input.program, bits);
}

__device__ inline FastPathResult run_fast_path() {
  using enum FastPath::Kind;
  Workspace& space = workspace();
  const RowDescriptor& descriptor = space.descriptor;
  const FastPath plan = descriptor.fast_path;
  FastPathResult result{.bound = best_of_scan()};
  const bool usable = result.bound != no_key && result.bound != nan_key;
  if (plan.kind >= count) {
    choose_first_floor(plan, result);
    result.floor = usable ? result.floor : no_key;
    use_first_list(plan, result);
    return result;
  }
  if (plan.kind == mass || plan.kind == plain_draw) {
    const Summary summary = shared_summary();
    run_weigh_blocks(descriptor.scan, summary, cta_warps);
    sync_cta();
    const Found found = find_blocks({Goal::Kind::random, descriptor.input.random.draw});
    result.row_mass = found.total;
    if (plan.kind == plain_draw && usable) {
      result.token = token_found(summary, descriptor.scan.weigher(value_of(result.bound)), found);
    }
    return result;
  }
  sync_cta();
  if (__builtin_expect(plan.kind == plain_race && usable, 0)) {
    ask_for_whole_row(descriptor.scan.weigher(value_of(result.bound)));
    result.token = token_of(race_in_winning_block(descriptor.input.random.draw));
  }
  if (plan.kind == best_token && usable) result.token = token_of(exact_best(result.bound));
  return result;
}

/// Hands what the fast path found to the general path.
__device__ inline void note(const FastPathResult& result) {
  write_once([&] {
    state() = {.scan_best = result.bound,
               .best = result.best,
               .token = result.token,
               .mass_scale = workspace().descriptor.scan.plain.scale,
               .row_mass = result.row_mass,
               .list_floor = nan_key,
               .first_list_failed = result.gave_up};
    if (result.floor != no_key) note_list(result.floor, result.count);
  });
}

}  // namespace leader
}  // namespace tombola::kernels::cuda
