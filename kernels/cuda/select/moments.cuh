#pragma once

// The passes that add up a measure with a moment over a row: its entropy, or its spread.

#include "kernels/cuda/scan/tile_sweep.cuh"

namespace tombola::kernels::cuda {

struct Terms {
  SplitInteger amount;
  SplitInteger moment;

  __device__ void operator+=(const Terms& other) {
    amount += other.amount;
    moment += other.moment;
  }
};

/// `Query::amount` and `Query::moment`, made finite for a ban.
template <Measure measure>
__device__ inline Terms terms_of(const Query& query, float logit) {
  if (measure == Measure::entropy) {
    return {query.weigher.split_weight(logit), query.weigher.split_information(logit)};
  }
  const float units = fminf(query.units_below_top(logit), Query::most_units);
  return {Query::split_spread(units), SplitInteger::rounded_product(units, units)};
}

template <Measure measure, DType dtype, bool is_plain>
__device__ __noinline__ void add_up_tiles() {
  const TilePlace place = TilePlace::of(workspace().pass.leader_waits);
  const Query& asked = workspace().pass.query;
  const Query query{
      .measure = measure, .inverse_unit = asked.inverse_unit, .weigher = asked.weigher};
  Totals mine;
  float lowest = FLT_MAX;
  const auto single = [&](Key key) {
    mine.amount += query.amount(value_of(key), token_of(key));
    mine.moment += query.moment(value_of(key));
    ++mine.count;
    lowest = fminf(lowest, value_of(key));
  };
  const auto dense = [&](WarpTile<dtype>& logits, float low, Token /*first*/) {
    constexpr int terms = WarpTile<dtype>::lane_tokens;
    int left_out = 0;
    if (const float least = logits.minimum(); __all_sync(all_lanes, least >= low)) {
      lowest = fminf(lowest, least);
    } else {
      const unsigned kept = logits.from(low);
      left_out = terms - __popc(kept);
      logits.visit([&](float logit, unsigned /*bit*/) {
        if (measure == Measure::spread && logit >= low) lowest = fminf(lowest, logit);
      });
      logits.ban(~kept);
    }
    // Each ban adds the same known terms, which are taken off again.
    Terms sums;
    logits.visit_in_rounds(dtype, [&](float logit) { sums += terms_of<measure>(query, logit); });
    const Terms of_ban = terms_of<measure>(query, -infinity);
    mine.amount += sums.amount.joined(terms) - left_out * of_ban.amount.joined();
    mine.moment += sums.moment.joined(terms) - left_out * of_ban.moment.joined();
    mine.count += terms - left_out;
  };
  sweep_tiles<dtype, is_plain>(place, asked.survivors, single, dense);
  mine.last = last_key_at(lowest);
  mine = warp_totals(mine);
  if (lane() == 0) home_workspace().warp_totals[place.warp] = mine;
}

/// `PassKind::entropy` or `PassKind::spread`, for a query with no window. Each warp leaves its
/// totals in `Workspace::warp_totals`. Only those of the spread have a `last`.
template <Measure measure>
__device__ inline void run_moments() {
  with_kind_of_sweep(workspace().pass.query.survivors.last, [&]<DType dtype, bool is_plain>() {
    add_up_tiles<measure, dtype, is_plain>();
  });
}

}  // namespace tombola::kernels::cuda
