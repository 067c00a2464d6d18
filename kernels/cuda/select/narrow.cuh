#pragma once

// Answers a query from a list that is too long for the leader alone. The workers tally the list in
// buckets, the leader chooses the bucket with the goal, and the workers search that one. The two
// sides meet at three barriers in each round.

#include "kernels/cuda/select/list_queries.cuh"
#include "kernels/cuda/select/sort.cuh"

namespace tombola::kernels::cuda {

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
  sync_cta();
}

/// Whether the query is one that the common stages ask, and has a loop of its own.
__device__ inline bool is_common(const Query& query) {
  return asks(query, Order::rank, Measure::weight) || asks(query, Order::id, Measure::weight) ||
         asks(query, Order::rank, Measure::count);
}

/// `run_narrow` for a query that `is_common`.
__device__ inline void run_common_narrow(const Pass& pass) {
  const Query& query = pass.query;
  if (query.order == Order::id) {
    run_narrow(pass, DrawQuery(query));
  } else if (query.measure == Measure::weight) {
    run_narrow(pass, RankQuery<Measure::weight>(query));
  } else {
    run_narrow(pass, RankQuery<Measure::count>(query));
  }
}

namespace leader {

struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case, if the query measures weight.
};

__device__ __noinline__ inline Totals reported_totals(bool whole_cluster) {
  const int warps = (whole_cluster ? cluster_size() : 1) * worker_warps;
  Totals mine;
  for (int warp = lane(); warp < warps; warp += warp_size)
    add_to(mine, workspace().warp_totals[warp]);
  return warp_totals(mine);
}

/// The leader's part of `run_narrow`. Leaves what remains of the goal in the pass, and returns the
/// total.
__device__ inline std::uint64_t choose_bucket(Goal goal) {
  Workspace& space = workspace();
  sync_cta();
  const uint4 low = four_of(space.tally.low);
  const uint4 high = four_of(space.tally.high);
  const auto joined = [](unsigned upper, unsigned lower) {
    return (std::uint64_t{upper} << 32) | lower;
  };
  const std::uint64_t first = joined(high.x, low.x);
  std::uint64_t sums[] = {first, joined(high.y, low.y), joined(high.z, low.z),
                          joined(high.w, low.w)};
  const std::uint64_t total = warp_sum_narrow(sums[0] + sums[1] + sums[2] + sums[3]);
  accumulate(sums);
  const std::uint64_t wanted = goal.amount(total);
  std::uint64_t before = sums[0] - first;
  if (lane() == 0 && total < wanted) space.found.index = -1;
  if (before < wanted && wanted <= sums[3]) {
    int bucket = 4 * lane();
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (sums[i] >= wanted) continue;
      before = sums[i];
      ++bucket;
    }
    space.found.index = bucket;
    workspace().pass.goal = {.value = wanted - before};
  }
  __syncwarp();
  sync_cta();
  return total;
}

/// Makes the extent that the workers reported the query's window.
__device__ __noinline__ inline KeyRange take_reported_extent(bool whole_cluster) {
  const Totals totals = reported_totals(whole_cluster);
  write_once([&] { workspace().pass.query.window = {totals.first, totals.last}; });
  return {totals.first, totals.last};
}

/// Picks a bucket by histogram, and one within that, until it holds few tokens. `begin` makes the
/// workers call `run_narrow`. It overwrites the query's window, which no stage sets for `select`.
template <class Begin>
__device__ inline Selected narrow_list(Goal goal, KeyRange extent, const Begin& begin) {
  Workspace& space = workspace();
  while (true) {
    const Buckets buckets(extent, tally_buckets);
    clear_tally();
    clear_few(space.few_order_keys);
    write_once([&] {
      workspace().pass.buckets = buckets;
      space.collected = 0;
      space.selected = no_key;
    });
    begin();
    const std::uint64_t total = choose_bucket(goal);
    sync_cta();
    if (space.collected <= few_capacity) {
      write_once([] { workspace().pass.query.window = {}; });
      return {space.selected, total};
    }
    goal = workspace().pass.goal;
    extent = take_reported_extent(false);
  }
}

}  // namespace leader
}  // namespace tombola::kernels::cuda
