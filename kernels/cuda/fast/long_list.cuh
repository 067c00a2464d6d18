#pragma once

// The fast path's draw from more tokens than are sorted. The whole home CTA runs the stages in
// step, and answers each of their queries together: from the list, or from a split
// (select/split.cuh).

#include "kernels/cuda/fast/large_cut.cuh"
#include "kernels/cuda/fast/listed_stages.cuh"

namespace tombola::kernels::cuda {

/// `select` for a count or a weight, in rank or id order. `nan_key` if the list lacks the answer.
__device__ __noinline__ inline Key select_in_long_list(KeyRange survivors, Weigher weigher,
                                                       Order order, Measure measure, Goal goal) {
  const Query query{.survivors = survivors, .order = order, .measure = measure, .weigher = weigher};
  const RowState& state = workspace().state;
  const bool covered = state.list_floor <= survivors.last;
  if (!covered && !leader::asks_for_prefix(query, goal)) return nan_key;
  KeyRange extent = likely_extent(query, goal, survivors.first, state.list_floor);
  if (state.list_floor == nan_key) {
    const RowSplit& split = state.split;
    const bool serves = measure == Measure::weight && split.scale == weigher.scale &&
                        goal.value > split.sure && survivors.last <= split.doubtful.last;
    if (!serves) return nan_key;
    goal.value -= split.sure;
    extent = split.doubtful;
  }
  const Key key =
      narrow<WholeCta>(CommonQuery(query), goal, extent, workspace().pass.list_count).key;
  return key != no_key || covered ? key : nan_key;
}

class LongRow : public RowFromList {
 public:
  __device__ Key select(const Query& query, Goal goal) {
    if (failed()) return nan_key;
    const Key key =
        select_in_long_list(query.survivors, query.weigher, query.order, query.measure, goal);
    fail_if(key == nan_key);
    if (threadIdx.x == 0 && !failed() && workspace().state.list_floor == nan_key) {
      workspace().state.cut = {goal.value, key, query.weigher.scale};
    }
    return key;
  }

  __device__ Totals totals(const Query& /*query*/) {
    fail_if(true);
    return {};
  }
};

/// Sorts the list's best `wanted` tokens, which are few.
__device__ __noinline__ inline void sort_best(int wanted) {
  Workspace& space = workspace();
  const Key last =
      select_in_long_list({space.state.best, space.state.list_floor}, {}, Order::rank,
                          Measure::count, {.value = static_cast<std::uint64_t>(wanted)});
  const Key floor = larger(last, space.state.list_floor);
  if (is_last_warp()) {
    clear_few(space.few_order_keys);
    if (lane() == 0) space.collected = 0;
  }
  __syncthreads();
  sort_listed<WholeCta>(space.pass.list_count,
                        [&](Key key) { return key >= floor ? key : no_key; });
  if (threadIdx.x == 0) space.sorted_floor = floor;
  __syncthreads();
}

/// Draws among the survivors that `ask_cluster` has set, by way of the sums of their blocks.
__device__ inline void draw_from_cut() {
  Workspace& space = workspace();
  const Query& query = space.pass.query;
  if (space.state.list_floor > query.survivors.last &&
      !space.state.split.serves(query, query.survivors.first)) {
    if (threadIdx.x == 0) prepare_split({query.survivors.last, query.survivors.last});
    split_with_cluster();
  }
  const KeyRange survivors = query.survivors;
  const Weigher weigher = query.weigher;
  const bool has_split = space.state.list_floor > survivors.last;
  sum_listed<WholeCta>(shared_summary(), has_split ? BlockMasses::of_split : BlockMasses::of_list,
                       space.pass.list_count,
                       [&](Key key) { return weight_if_in(survivors, weigher, key); });
  space.descriptor.input.program.gumbel ? race_by_blocks(false, survivors, weigher)
                                        : draw_by_blocks(false, survivors, weigher);
}

/// Runs the stages. Returns whether `draw_from_cut` is to follow.
__device__ inline bool draw_from_long_list(bool draws) {
  Workspace& space = workspace();
  const DrawInput& input = space.descriptor.input;
  LongRow row;
  // Without a list, this bound serves the stages as well as the best key itself.
  const Key best = space.state.best != no_key ? space.state.best : first_key_at(highest_logit());
  Survivors<LongRow> survivors(row, best);
  apply_listed_stages(survivors, [&](Stage stage) { apply_rare_stage(survivors, stage); });
  if (!draws || row.failed() || survivors.whole_row() || survivors.only_best()) return false;
  const Query query = survivors.query(Measure::weight);
  if (input.program.gumbel || space.state.list_floor > query.survivors.last) {
    if (threadIdx.x == 0) ask_cluster(query);
    __syncthreads();
    return true;
  }
  const Token token = survivors.draw(input.random.draw);
  if (threadIdx.x == 0) note_token(token);
  return false;
}

/// Whether a list that comes out long is cut down to its best few, on which the stages then run.
__device__ inline bool sorts_long_list(const FastPath& plan) {
  return plan.list == FastPath::List::count && plan.count <= few_capacity;
}

/// Makes the list from `floor` up. Returns whether the tokens fit. It ends with a barrier.
__device__ inline bool make_long_list(Key floor) {
  const int count = gather_many<WholeCta>(floor);
  __syncthreads();
  const bool fits = count <= list_capacity;
  const Key best = fits ? best_of_warps<WholeCta>() : no_key;
  if (threadIdx.x == 0) {
    note_list(floor, count, false);
    workspace().state.best = best;
  }
  __syncthreads();
  return fits;
}

/// Goes on from a floor that has more than a few tokens above it, or from `no_key`. A barrier must
/// follow.
__device__ __noinline__ inline void use_long_list(Key floor) {
  using List = FastPath::List;
  Workspace& space = workspace();
  const FastPath& plan = space.descriptor.fast_path;
  if (floor != no_key && make_long_list(floor)) {
    if (space.state.best == no_key) return;
    const int top_count = plan.reports_raw ? space.descriptor.input.program.top_logprobs : 0;
    if (sorts_long_list(plan)) return sort_best(plan.count);
    if (top_count > 0) sort_best(top_count);
  } else {
    // After a gap, the first `select` may well ask for a shorter list.
    if (threadIdx.x == 0) {
      space.state.first_list_failed = plan.list == List::count || plan.list == List::nucleus;
    }
    if (plan.list == List::count) return;
    if (plan.list >= List::nucleus) split_at_nucleus();
  }
  // The general path cannot cut a large nucleus as quickly, so it gets that cut in any case.
  const bool draws = plan.draws_from_list && !plan.summarises;
  if ((draws || space.state.split.scale != 0) && draw_from_long_list(draws)) draw_from_cut();
}

}  // namespace tombola::kernels::cuda
