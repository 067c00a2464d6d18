#pragma once

// Answers a query from a list that is too long for the leader alone. A team tallies the list in
// buckets, chooses the bucket with the goal, and searches that one.

#include "kernels/cuda/select/list_queries.cuh"
#include "kernels/cuda/select/sort.cuh"

namespace tombola::kernels::cuda {

/// The bucket of the tally in which the goal is reached. Each warp works it out for itself.
__device__ inline Found choose_bucket(Goal goal) {
  const uint4 low = four_of(workspace().tally.low);
  const uint4 high = four_of(workspace().tally.high);
  const auto joined = [](unsigned upper, unsigned lower) {
    return (std::uint64_t{upper} << 32) | lower;
  };
  const std::uint64_t first = joined(high.x, low.x);
  std::uint64_t sums[] = {first, joined(high.y, low.y), joined(high.z, low.z),
                          joined(high.w, low.w)};
  const std::uint64_t total = warp_sum_narrow(sums[0] + sums[1] + sums[2] + sums[3]);
  accumulate(sums);
  const std::uint64_t wanted = goal.amount(total);
  if (total < wanted) return {total, 0, -1};
  const int bucket = first_reaching(sums, wanted);
  std::uint64_t before = sums[0] - first;
#pragma unroll
  for (int i = 0; i < 3; ++i) before = sums[i] < wanted ? sums[i] : before;
  return {total, wanted - __shfl_sync(all_lanes, before, bucket / 4), bucket};
}

/// Finds, among the few collected tokens, the one at which the amounts reach `wanted`.
template <class Team>
__device__ inline void select_collected(int count, std::uint64_t wanted) {
  Workspace& space = workspace();
#pragma unroll 1
  for (int first = warp_index() * keys_per_warp; first < count;
       first += Team::warps * keys_per_warp) {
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
    if (reaches && lane() % lanes_per_key == 0) space.reaching_key = mine;
  }
}

/// Puts the query's tokens of the window into the tally, and notes the bucket of each.
template <class Team, class ListQuery>
__device__ inline void tally_list(const ListQuery& query, KeyRange window, const Buckets& buckets,
                                  int count) {
  Workspace& space = workspace();
  const auto tally = [&](const auto& bucket_of) {
    // Two keys at a time, without branches, hide each other's latencies.
    visit_scattered<Team>((count + 1) / 2, [&](int pair) {
      const ulonglong2 both = pair_of(space.list, pair);
      const Key keys[] = {both.x, 2 * pair + 1 < count ? both.y : no_key};
      int chosen[2];
      std::uint64_t amounts[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const Key order_key = query.order_key(keys[i]);
        const int bucket = bucket_of(query.spread(order_key));
        chosen[i] = order_key != no_key && window.contains(order_key) ? bucket : tally_buckets;
        amounts[i] = query.amount(keys[i]);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        space.bucket_of_listed[2 * pair + i] = static_cast<std::uint8_t>(chosen[i]);
        if (chosen[i] != tally_buckets) space.tally.add(chosen[i], amounts[i]);
      }
    });
  };
  if (__builtin_expect(buckets.by_value(), 1)) {
    tally([&](Key key) { return buckets.of_value(value_of(key)); });
  } else {
    tally([&](Key key) { return buckets.of_key(key); });
  }
}

/// Calls `visit(rank key)` for this thread's tokens of a bucket.
template <class Team, class Visit>
__device__ inline void visit_bucket(int bucket, int count, const Visit& visit) {
  const int thread = static_cast<int>(threadIdx.x);
  const auto* const fours = reinterpret_cast<const unsigned*>(workspace().bucket_of_listed);
  const unsigned wanted = (bucket & 0xFF) * 0x01010101;
#pragma unroll 1
  for (int first = 4 * thread; first < count; first += 4 * Team::threads) {
    // A bit for each byte that does not differ.
    const unsigned differences = fours[first / 4] ^ wanted;
    unsigned hits = ~(((differences & 0x7F7F7F7F) + 0x7F7F7F7F) | differences) & 0x80808080;
#pragma unroll 1
    for (hits &= low_bits(8 * (count - first)); hits != 0; hits &= hits - 1) {
      visit(workspace().list[first + lowest_bit(hits) / 8]);
    }
  }
}

/// `select` among the list's `count` keys. `extent` is where the goal is likely to be. It picks a
/// bucket, and one within that, until that holds few tokens. All threads get the answer.
template <class Team, class ListQuery>
__device__ inline Selected narrow(const ListQuery& query, Goal goal, KeyRange extent, int count) {
  Workspace& space = workspace();
  KeyRange window;
  while (true) {
    if (warp_index() == 0) {
      clear_tally();
      clear_few(space.few_order_keys);
      if (lane() == 0) space.collected = 0;
    }
    const Buckets buckets({query.spread(extent.first), query.spread(extent.last)}, tally_buckets);
    Team::sync();
    tally_list<Team>(query, window, buckets, count);
    Team::sync();
    const Found found = choose_bucket(goal);
    KeyRange mine{no_key, nan_key};
    visit_bucket<Team>(found.index, count, [&](Key key) {
      const Key order_key = query.order_key(key);
      mine = {larger(mine.first, order_key), smaller(mine.last, order_key)};
      if (const int place = add_in_shared(space.collected, 1); place < few_capacity) {
        space.few_order_keys[place] = order_key;
        space.few[place] = query.amount(key);
      }
    });
    Team::sync();
    if (const int collected = space.collected; __builtin_expect(collected <= few_capacity, 1)) {
      select_collected<Team>(collected, found.rest);
      Team::sync();
      return {found.index >= 0 ? space.reaching_key : no_key, found.total};
    }
    report_extent(space.warp_totals[warp_index()], mine);
    Team::sync();
    window = extent = reported_extent(Team::warps);
    goal = {.value = found.rest};
  }
}

__device__ inline KeyRange all_ids() {
  return {make_key(0, 0), make_key(0, workspace().pass.scan.row.size - 1)};
}

/// Where the goal of a query in rank or id order is likely to be, in a list from `floor` up.
__device__ inline KeyRange likely_extent(const Query& query, Goal goal, Key best, Key floor) {
  if (query.order == Order::id) return all_ids();
  KeyRange extent = overlap(query.survivors, {best, floor});
  if (query.measure == Measure::weight && goal.kind == Goal::Kind::amount) {
    // The list was made to end soon after the nucleus.
    const float above = value_of(extent.last) + __fdividef(3, query.weigher.scale);
    extent.first = smaller(extent.first, first_key_at(above));
  }
  return extent;
}

/// The workers' `PassKind::narrow`.
__device__ __noinline__ inline void run_narrow() {
  const Pass& pass = workspace().pass;
  const Query& query = pass.query;
  const auto run = [&](const auto& list_query) {
    const Selected selected = narrow<Workers>(list_query, pass.goal, pass.extent, pass.list_count);
    if (threadIdx.x == 0) workspace().selected = selected;
  };
  if (query.order <= Order::id && query.measure <= Measure::weight && !has_window(query)) {
    run(CommonQuery(query));
  } else {
    run(AnyQuery{query});
  }
}

}  // namespace tombola::kernels::cuda
