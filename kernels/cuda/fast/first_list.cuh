#pragma once

// How the fast path chooses the floor of its list.

#include "kernels/cuda/fast/large_cut.cuh"

namespace tombola::kernels::cuda {

/// Finds top-n-sigma's last key, unless that takes more than one pass. A barrier must follow.
__device__ inline void prepare_sigma() {
  Workspace& space = workspace();
  const float top = highest_logit();
  if (threadIdx.x == 0) ask_cluster(whole_row_query(Measure::spread, top));
  run_cluster_pass<run_moments<Measure::spread>>(PassKind::spread);
  const Query& query = space.pass.query;
  const Totals totals = reported_totals(cluster_size() * cta_warps);
  const Key last = key_at_sigmas(query, totals, space.descriptor.input.program.top_n_sigma);
  if (threadIdx.x != 0) return;
  space.first_cut.floor =
      needs_finer_unit(query, totals) ? no_key : larger(last, query.survivors.last);
}

/// Finds typical-p's centre and goal. A barrier must follow.
__device__ inline void prepare_typical() {
  Workspace& space = workspace();
  const Query all = whole_row_query(Measure::entropy, highest_logit());
  if (threadIdx.x == 0) ask_cluster(all);
  run_cluster_pass<run_moments<Measure::entropy>>(PassKind::entropy);
  const Query& query = space.pass.query;
  const float top = query.weigher.top;
  const Totals totals = reported_totals(cluster_size() * cta_warps);
  const float centre = typical_centre(query.weigher, Entropy::mean_gap_bits_of(totals));
  const Goal share{Goal::Kind::share, space.descriptor.input.program.typical_p};
  const std::uint64_t goal = share.amount(totals.amount);
  // The list must hold the tokens that lie as near to the centre as the best one does.
  const Key floor = last_key_at(fmaxf(centre - (top - centre) * 1.01F - 0.01F, -FLT_MAX));
  if (threadIdx.x == 0) space.first_cut = {floor, goal, centre, goal > totals.amount - full_weight};
}

/// The floor of the list that the plan asks for, or `no_key` if that would be too long.
__device__ inline Key choose_first_floor(float top) {
  using List = FastPath::List;
  Workspace& space = workspace();
  const FastPath& plan = space.descriptor.fast_path;
  const Summary summary = shared_summary();
  const List kind = plan.list;
  if (kind == List::count) {
    const float lowest = lowest_maximum();
    const Depths depths = depths_of_maxima(top, lowest);
    count_maxima<WholeCta>(summary.group_maxima, depths, plan.count);
    __syncthreads();
    const Key floor = floor_of_counted(depths, lowest, plan.count);
    return plan.count <= list_capacity ? floor : no_key;
  }
  if (kind == List::gap) return last_key_at(fmaxf(top + plan.bound, -FLT_MAX));
  if (kind == List::drawn) return last_key_at(value_of(space.selected.key));
  if (kind == List::sigma) return space.first_cut.floor;
  const Weigher weigher = space.pass.scan.weigher(top);
  estimate_nucleus(summary, weigher);
  __syncthreads();
  const std::uint64_t row_mass = warp_sum(lane() < cta_warps ? space.warp_sums[lane()] : 0);
  if (threadIdx.x == 0) note_row_mass(weigher.scale, row_mass);
  const Key floor = floor_of_nucleus(weigher, row_mass, plan);
  return kind == List::typical ? smaller(floor, space.first_cut.floor) : floor;
}

}  // namespace tombola::kernels::cuda
