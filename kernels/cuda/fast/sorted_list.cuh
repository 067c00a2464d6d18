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

  /// `clear_survivor_mask` has cleared the mask.
  __device__ Totals summarize(const Query& query, std::int32_t* mask) {
#pragma unroll 1
    for (int i = lane(); mask != nullptr && i < count_; i += warp_size) {
      const Key key = workspace().by_order[i];
      const auto token = static_cast<unsigned>(token_of(key));
      if (query.survivors.contains(key)) atomicOr(mask + token / 32, 1 << token % 32);
    }
    return totals(query);
  }

  /// For a listed token.
  __device__ float logit(Token token) const {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < few_capacity; i += warp_size) {
      const Key key = workspace().by_order[i + lane()];
      if (token_of(key) == token) bits = static_cast<unsigned>(key >> 32);
    }
    return from_ordered_bits(__reduce_max_sync(all_lanes, bits));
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

/// Adds what the row wants to know of its final distribution to the result.
__device__ __noinline__ inline void summarize_sorted(SortedRow row, KeyRange kept,
                                                     Weigher weigher) {
  Workspace& space = workspace();
  const DrawInput& input = space.descriptor.input;
  const Survivors<SortedRow> survivors(row, kept, weigher);
  Distribution<SortedRow> distribution(survivors);
  DrawResult result;
  summarize(distribution, input, result);
  __syncwarp();
  if (float* const out = input.outputs.logprob)
    store_once(out, distribution.logprob(space.state.token));
  write_once([&] { space.result.entropy = result.entropy; });
}

__device__ inline void draw_from_sorted_list(Key floor, int count) {
  const RowDescriptor& descriptor = workspace().descriptor;
  const DrawInput& input = descriptor.input;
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
  Token token = 0;
  if (input.program.gumbel) {
    token = token_of(race_sorted(count, input.random.draw, [&](Key key) {
      return quick_weight(query.weigher, query.survivors.contains(key) ? value_of(key) : -infinity);
    }));
  } else {
    token = survivors.draw(input.random.draw);
  }
  if (lane() == 0) note_token(token);
  if (descriptor.fast_path.summarises) summarize_sorted(row, query.survivors, query.weigher);
}

}  // namespace tombola::kernels::cuda::leader
