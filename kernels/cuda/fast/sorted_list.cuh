#pragma once

// The fast path's draw from a list that is short enough to have been sorted. It is the leader's
// work alone.

#include "kernels/cuda/fast/listed_stages.cuh"

namespace tombola::kernels::cuda::leader {

class SortedRow : public RowFromList {
 public:
  /// The list has every token from `floor` up, among its first `count` keys.
  __device__ SortedRow(Key floor, int count) : floor_(floor), count_(count) {}

  __device__ bool covers(const Query& query) const { return floor_ <= query.survivors.last; }

  __device__ Key select(const Query& query, Goal goal) {
    const Key key = select_if_sorted(query, goal, floor_);
    fail_if(key == nan_key);
    return key;
  }

  __device__ Totals totals(const Query& query) {
    fail_if(!covers(query));
    Totals mine;
#pragma unroll 1
    for (int i = lane(); i < count_; i += warp_size) {
      const Key key = workspace().by_order[i];
      if (!query.survivors.contains(key)) continue;
      add_to(mine, {query.amount(value_of(key), token_of(key)), query.moment(value_of(key)), key,
                    key, 1});
    }
    return warp_totals(mine);
  }

 private:
  Key floor_;
  int count_;
};

/// The survivors after a stage that is not common, or none if the list does not do.
__device__ __noinline__ inline KeyRange after_rare_stage(SortedRow row, KeyRange kept,
                                                         Weigher weigher, Stage stage) {
  Survivors<SortedRow> survivors(row, kept, weigher);
  apply_rare_stage(survivors, stage);
  return row.failed() ? KeyRange{no_key, no_key} : survivors.range();
}

/// Runs the stages, and draws the token unless that takes a race. If the list does, it sets
/// `Workspace::has_cut`.
__device__ inline void draw_from_sorted_list(Key floor, int count) {
  const DrawInput& input = workspace().descriptor.input;
  const Key best = workspace().by_order[0];
  if (best == no_key) return;
  SortedRow row(floor, count);
  Survivors<SortedRow> survivors(row, best);
  apply_listed_stages(survivors, [&](Stage stage) {
    // On an uncut row, XTC needs the mass that the scan would have had to find.
    row.fail_if(stage == Stage::xtc && survivors.whole_row());
    const KeyRange kept = after_rare_stage(row, survivors.range(), survivors.weigher(), stage);
    row.fail_if(kept.first == no_key);
    survivors.keep_from(kept.first);
    survivors.keep_until(kept.last);
  });
  const Query query = survivors.query(Measure::weight);
  if (row.failed() || survivors.whole_row() || !row.covers(query)) return;
  if (lane() == 0) {
    workspace().cut = {query.survivors, query.weigher};
    workspace().has_cut = true;
  }
  if (input.program.gumbel) return;
  const Token token = survivors.draw(input.random.draw);
  if (lane() == 0) note_token(token);
}

}  // namespace tombola::kernels::cuda::leader
