#pragma once

// The fast path's passes over a row whose cut keeps too many tokens for the list. The whole home
// CTA calls these, and each takes what it needs from the workspace. A value in a register would
// have to wait on the stack while the pass runs, and the stack is slow.

#include "kernels/cuda/select/leader_list.cuh"
#include "kernels/stages/stages.hpp"

namespace tombola::kernels::cuda {

/// For the first thread: makes a query about the row's best tokens that of the next pass over
/// tiles.
__device__ inline void ask_cluster(const Query& query) {
  Pass& pass = workspace().pass;
  pass.query.survivors = query.survivors;
  pass.query.window = {};
  pass.query.order = Order::rank;
  pass.query.measure = query.measure;
  pass.query.inverse_unit = query.inverse_unit;
  pass.query.weigher = query.weigher;
  note_top_of_sweep(query.survivors.first);
}

/// Splits the row as `ask_cluster` and `prepare_split` have set. It ends with a barrier.
__device__ __noinline__ inline void split_with_cluster() {
  run_cluster_pass<run_split>(PassKind::split);
  list_split<WholeCta>(cluster_size() * cta_warps);
  __syncthreads();
}

/// For a row whose maxima all tie, on the guess that its mass is spread evenly over the ids.
__device__ inline KeyRange tied_bracket(float top, std::uint64_t goal, std::uint64_t mass) {
  constexpr int doubt = few_capacity / 4;
  const float share = __fdividef(static_cast<float>(goal), static_cast<float>(mass));
  const auto last = static_cast<int>(share * static_cast<float>(leader::size()));
  return {make_key(top, max(last - doubt, 0)), make_key(top, last + doubt)};
}

/// Sets the arguments of the sample for a nucleus. Returns false if its logits are too close.
__device__ inline bool prepare_sample(const Weigher& weigher, float lowest,
                                      std::uint64_t left_out) {
  // A nucleus too large for the list ends near the deepest that it can, so the buckets go there.
  const float bottom = weigher.top - clamped(depth_of_nucleus(left_out, weigher.scale), 0.F, 56.F);
  const float above = fminf(bottom + __fdividef(10, weigher.scale), weigher.top);
  const Buckets buckets({first_key_at(above), last_key_at(bottom)}, sample_buckets);
  if (threadIdx.x == 0) {
    Pass& pass = workspace().pass;
    // Engines often widen a model's bf16 logits to f32.
    pass.breaks_ties = pass.scan.row.dtype == DType::bf16 ||
                       (__float_as_uint(lowest) | __float_as_uint(weigher.top)) % bf16_gap == 0;
    pass.buckets = buckets;
    pass.left_out = static_cast<float>(left_out) / full_weight;
    workspace().bracket = {-1, sample_buckets - 1};
  }
  return buckets.by_value();
}

/// The keys between which the nucleus probably ends, after `locate_bracket`.
__device__ inline KeyRange sampled_bracket() {
  const Pass& pass = workspace().pass;
  const Bracket bracket = workspace().bracket;
  const int inside = smaller(bracket.inside, bracket.ended - 1);
  return {inside < 0 ? nan_key : last_sampled_in(pass, inside) - 1,
          last_sampled_in(pass, bracket.ended)};
}

/// A query about all the tokens of a row whose best logit is `top`, at the scale of its scan.
__device__ inline Query whole_row_query(Measure measure, float top) {
  return {.survivors = {first_key_at(top), last_key_at(top - ban_distance)},
          .measure = measure,
          .inverse_unit = coarse_inverse_unit,
          .weigher = workspace().pass.scan.weigher(top)};
}

/// Splits the row round the end of the plan's nucleus, if that can be estimated.
__device__ __noinline__ inline void split_at_nucleus() {
  Workspace& space = workspace();
  const RowDescriptor& descriptor = space.descriptor;
  const Query query = whole_row_query(Measure::weight, highest_logit());
  __syncthreads();  // The first thread has noted the mass.
  const std::uint64_t mass = space.state.row_mass;
  const std::uint64_t goal =
      descriptor.fast_path.list == FastPath::List::typical
          ? space.first_cut.goal
          : Goal{Goal::Kind::share, descriptor.input.program.top_p}.amount(mass);
  if (threadIdx.x == 0) ask_cluster(query);
  const float lowest = lowest_maximum();
  KeyRange doubtful;
  if (query.weigher.top == lowest) {
    doubtful = tied_bracket(lowest, goal, mass);
  } else {
    if (!prepare_sample(query.weigher, lowest, larger(mass, goal) - goal + 1)) return;
    run_cluster_pass<run_sample>(PassKind::sample);
    locate_bracket(space.pass);
    __syncthreads();
    doubtful = sampled_bracket();
  }
  if (threadIdx.x == 0) prepare_split(overlap(doubtful, space.pass.query.survivors));
  split_with_cluster();
}

}  // namespace tombola::kernels::cuda
