#pragma once

// The passes that answer a query from a list that is too long for the leader alone.

#include "kernels/cuda/select/sort.cuh"
#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

/// A count or a weight in rank order, in registers.
template <Measure measure>
class RankQuery {
 public:
  __device__ explicit RankQuery(const Query& query)
      : range_(overlap(query.survivors, query.window)), weigher_(query.weigher) {}

  __device__ Key order_key(Key key) const { return range_.contains(key) ? key : no_key; }

  __device__ std::uint64_t amount(Key key) const {
    return measure == Measure::count ? 1 : weigher_.weight(value_of(key));
  }

 private:
  KeyRange range_;
  Weigher weigher_;
};

/// A weight in id order, in registers.
class DrawQuery {
 public:
  __device__ explicit DrawQuery(const Query& query)
      : survivors_(query.survivors), window_(query.window), weigher_(query.weigher) {}

  __device__ Key order_key(Key key) const {
    const Key by_id = make_key(0, token_of(key));
    return survivors_.contains(key) && window_.contains(by_id) ? by_id : no_key;
  }

  __device__ std::uint64_t amount(Key key) const { return weigher_.weight(value_of(key)); }

 private:
  KeyRange survivors_;
  KeyRange window_;
  Weigher weigher_;
};

struct AnyQuery {
  const Query& query;

  __device__ Key order_key(Key key) const { return order_key_in(query, key); }
  __device__ std::uint64_t amount(Key key) const { return amount_in(query, key); }
};

/// Finds, among the few collected tokens, the one at which the amounts reach `wanted`.
__device__ inline void select_collected(int count, std::uint64_t wanted) {
  Workspace& space = workspace();
#pragma unroll 1
  for (int first = warp_index() * keys_per_warp; first < count;
       first += worker_warps * keys_per_warp) {
    const int index = first + lane() / lanes_per_key;
    const Key mine = space.few_order_keys[index];
    std::uint64_t before = 0;
    visit_pairs(count, [&](int pair) {
      const ulonglong2 others = pair_of(space.few_order_keys, pair);
      const ulonglong2 amounts = pair_of(space.few, pair);
      if (others.x > mine) before += amounts.x;
      if (others.y > mine) before += amounts.y;
    });
    before = sum_for_key(before);
    const bool reaches = index < count && before < wanted && before + space.few[index] >= wanted;
    if (reaches && lane() % lanes_per_key == 0) space.selected = mine;
  }
}

__device__ __noinline__ inline void report_extent_of_bucket(const Pass& pass, int bucket) {
  Workspace& space = workspace();
  KeyRange extent{no_key, nan_key};
  for (int i = static_cast<int>(threadIdx.x); i < pass.list_count; i += worker_threads) {
    if (space.bucket_of_listed[i] != bucket) continue;
    const Key key = order_key_in(pass.query, space.list[i]);
    extent = {larger(extent.first, key), smaller(extent.last, key)};
  }
  report_extent(space.warp_totals[warp_index()], extent);
}

/// Tallies the list, waits for the leader's `choose_bucket`, and finds `Workspace::selected` in
/// that bucket. If the bucket holds more than a few tokens, it reports their extent instead.
template <class ListQuery>
__device__ inline void run_narrow(const Pass& pass, const ListQuery query) {
  Workspace& space = workspace();
  const int thread = static_cast<int>(threadIdx.x);
  const int count = pass.list_count;
  const Buckets buckets = pass.buckets;
  const auto tally = [&](const auto& bucket_of) {
#pragma unroll 1
    for (int i = thread; i < count; i += worker_threads) {
      const Key key = space.list[i];
      const Key order_key = query.order_key(key);
      const int bucket = order_key != no_key ? bucket_of(order_key) : tally_buckets;
      space.bucket_of_listed[i] = static_cast<std::uint8_t>(bucket);
      if (order_key != no_key) space.tally.add(bucket, query.amount(key));
    }
  };
  if (buckets.by_value()) {
    tally([&](Key key) { return buckets.of_value(value_of(key)); });
  } else {
    tally([&](Key key) { return buckets.of_key(key); });
  }
  sync_cta();
  sync_cta();

  const int chosen = space.found.index;
  unsigned hits = 0;
#pragma unroll
  for (int i = 0; i <= list_capacity / worker_threads; ++i) {
    const int index = thread + i * worker_threads;
    if (index < count && space.bucket_of_listed[index] == chosen) hits |= 1U << i;
  }
#pragma unroll 1
  for (; hits != 0; hits &= hits - 1) {
    const int place = add_in_shared(space.collected, 1);
    if (place >= few_capacity) break;
    const Key key = space.list[thread + lowest_bit(hits) * worker_threads];
    space.few_order_keys[place] = query.order_key(key);
    space.few[place] = query.amount(key);
  }
  sync_workers();
  if (space.collected <= few_capacity) {
    select_collected(space.collected, pass.goal.value);
  } else {
    report_extent_of_bucket(pass, chosen);
  }
}

/// Returns false, having done nothing, unless the query is one that the common stages ask.
__device__ inline bool run_common_narrow(const Pass& pass) {
  const Query& query = pass.query;
  if (asks(query, Order::rank, Measure::weight)) {
    run_narrow(pass, RankQuery<Measure::weight>(query));
  } else if (asks(query, Order::id, Measure::weight)) {
    run_narrow(pass, DrawQuery(query));
  } else if (asks(query, Order::rank, Measure::count)) {
    run_narrow(pass, RankQuery<Measure::count>(query));
  } else {
    return false;
  }
  return true;
}

__device__ inline void run_sort_query(const Pass& pass) {
  Workspace& space = workspace();
  visit_list(pass, [&](Key key) {
    const Key order_key = order_key_in(pass.query, key);
    if (order_key == no_key) return;
    const int place = atomicAdd(&space.collected, 1);
    space.few[place] = key;
    space.few_order_keys[place] = order_key;
  });
  sync_workers();
  sort_few(space.few_order_keys, space.few, space.collected);
}

}  // namespace tombola::kernels::cuda
