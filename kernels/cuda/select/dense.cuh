#pragma once

// The passes that add up a query that no list covers. The queries that can take in a whole row have
// loops of their own, in which the compiler knows the order and the measure.

#include "kernels/cuda/scan/sweep.cuh"
#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

/// Adds the token with this rank key to the totals, unless the query leaves it out.
__device__ inline void add_if_in(Totals& totals, const Query& query, Key key) {
  const Key order_key = order_key_in(query, key);
  if (order_key == no_key) return;
  add_to(totals, {amount_in(query, key), query.moment(value_of(key)), order_key, order_key, 1});
}

__device__ inline void run_totals(const WorkerPlace& place, const Pass& pass) {
  const Query& query = pass.query;
  Totals mine;
  const auto add = [&](Key key) { add_if_in(mine, query, key); };
  if (pass.over_list) {
    visit_list<Workers>(pass.list_count, add);
  } else {
    visit_sparsely(place, pass, add);
  }
  mine = warp_totals(mine);
  if (lane() == 0) place.home.warp_totals[place.warp] = mine;
}

/// A run of tokens in one bucket costs one atomic, so tied and sorted rows do not queue for it.
class HistogramRun {
 public:
  __device__ void add(int bucket, std::uint64_t amount) {
    if (bucket != bucket_) flush();
    bucket_ = bucket;
    sum_ += amount;
  }

  __device__ void flush() {
    if (sum_ != 0) workspace().histogram.add(bucket_, sum_);
    sum_ = 0;
  }

 private:
  int bucket_ = 0;
  std::uint64_t sum_ = 0;
};

/// Calls `add(vec, first_token)`, with what the range leaves out banned.
template <class Add>
__device__ inline void sweep_range(const WorkerPlace& place, const Pass& pass, KeyRange range,
                                   const Add& add) {
  const KeyBounds bounds(range);
  sweep(pass.scan.row, share_of(place, pass.scan.row), value_of(pass.floor),
        [&](Vec8 vec, int block) {
          const Token first = block * block_size + lane() * vec_size;
          const Interval kept = bounds.clip(vec, first);
#pragma unroll
          for (float& logit : vec.logits) logit = kept.contains(logit) ? logit : -infinity;
          add(vec, first);
        });
}

/// For weights, in buckets of `value_of_logit`. The last bucket is often most of the row, so it is
/// summed apart.
template <class Value>
__device__ inline void weigh_by_value(const WorkerPlace& place, const Pass& pass, KeyRange range,
                                      const Value& value_of_logit) {
  constexpr int last = Buckets::most - 1;
  const Buckets buckets = pass.buckets;
  const Weigher weigher = pass.query.weigher;
  std::uint64_t in_last = 0;
  sweep_range(place, pass, range, [&](const Vec8& vec, Token /*first*/) {
#pragma unroll
    for (const float logit : vec.logits) {
      const std::uint64_t weight = quick_weight(weigher, logit);
      if (const int bucket = buckets.of_value(value_of_logit(logit)); bucket != last) {
        workspace().histogram.add(bucket, weight);
      } else {
        in_last += weight;
      }
    }
  });
  in_last = warp_sum(in_last);
  if (lane() == 0) workspace().histogram.add(last, in_last);
}

/// For weights in rank order, where the logits tie or nearly so. Most vectors lie in one bucket.
__device__ inline void weigh_by_key(const WorkerPlace& place, const Pass& pass, KeyRange range) {
  const Buckets buckets = pass.buckets;
  const Weigher weigher = pass.query.weigher;
  HistogramRun run;
  sweep_range(place, pass, range, [&](const Vec8& vec, Token first) {
    Interval span{vec.logits[0], vec.logits[0]};
#pragma unroll
    for (const float logit : vec.logits) span = {fminf(span.low, logit), fmaxf(span.high, logit)};
    if (span.high == -infinity) return;
    const int bucket = buckets.of_key(make_key(span.high, first));
    if (bucket == buckets.of_key(make_key(span.low, first + vec_size - 1))) {
      return run.add(bucket, weigh_vec(vec, weigher));
    }
#pragma unroll 1
    for (unsigned kept = vec.from(-FLT_MAX); kept != 0; kept &= kept - 1) {
      const float logit = vec.at(lowest_bit(kept));
      run.add(buckets.of_key(make_key(logit, first + lowest_bit(kept))),
              quick_weight(weigher, logit));
    }
  });
  run.flush();
}

/// Fills this CTA's histogram from the row.
__device__ inline void run_histogram(const WorkerPlace& place, const Pass& pass) {
  const Query& query = pass.query;
  clear_histogram<Workers>();
  if (asks(query, Order::rank, Measure::weight)) {
    const KeyRange range = overlap(query.survivors, query.window);
    if (!pass.buckets.by_value()) return weigh_by_key(place, pass, range);
    return weigh_by_value(place, pass, range, [](float logit) { return logit; });
  }
  if (asks(query, Order::nearest, Measure::weight) && pass.buckets.by_value() &&
      !has_window(query)) {
    return weigh_by_value(place, pass, query.survivors,
                          [centre = query.centre](float logit) { return -fabsf(logit - centre); });
  }
  const Buckets buckets = pass.buckets;
  HistogramRun run;
  visit_sparsely(place, pass, [&](Key key) {
    const Key order_key = order_key_in(query, key);
    if (order_key != no_key)
      run.add(buckets.of(order_key, value_of(order_key)), amount_in(query, key));
  });
  run.flush();
}

}  // namespace tombola::kernels::cuda
