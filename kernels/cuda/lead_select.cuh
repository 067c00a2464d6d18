#pragma once

// How the lead answers the query in `pass().query`. A question that the list covers never touches
// the row. Otherwise the list is made longer, and if that would overflow it, the crew narrows the
// answer down with histograms over the row.

#include "kernels/cuda/lead_list.cuh"

namespace tombola::kernels::cuda::lead {

struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case, if the query measures weight.
};

/// `sorted` holds rank keys in the query's order.
__device__ __noinline__ inline Selected select_sorted(const Key* sorted, Goal goal) {
  const Query& query = pass().query;
  const KeyRange survivors = query.survivors;
  Key keys[keys_per_lane];
  std::uint64_t running[keys_per_lane];
#pragma unroll
  for (int i = 0; i < keys_per_lane; ++i) keys[i] = sorted[lane() * keys_per_lane + i];
  if (query.measure == Measure::weight) {
    const Weigher weigher = query.weigher;
#pragma unroll
    for (int i = 0; i < keys_per_lane; ++i) {
      running[i] = weigher.weight(survivors.contains(keys[i]) ? value_of(keys[i]) : -infinity);
    }
  } else {
#pragma unroll
    for (int i = 0; i < keys_per_lane; ++i) {
      running[i] = survivors.contains(keys[i]) ? amount_in(query, keys[i]) : 0;
    }
  }
#pragma unroll
  for (int i = 1; i < keys_per_lane; ++i) running[i] += running[i - 1];
  const std::uint64_t mine = running[keys_per_lane - 1];
  const std::uint64_t total = warp_sum_narrow(mine);
  const std::uint64_t before = warp_running_sum(mine) - mine;
  const std::uint64_t wanted = goal.amount(total);
  if (total < wanted) return {no_key, total};
  int short_of_goal = 0;
#pragma unroll
  for (const std::uint64_t sum : running) short_of_goal += before + sum < wanted ? 1 : 0;
  return {order_key_in(query, sorted[__reduce_add_sync(all_lanes, short_of_goal)]), total};
}

/// Tells the crew which groups a pass over the row must look at.
__device__ inline void bound_row_pass() {
  const Query& query = pass().query;
  const KeyRange window = query.window;
  // A window within one value, as that of the id order always is, is a range of ids.
  const bool by_id = (window.first >> 32) == (window.last >> 32);
  const auto group_of = [](Key key) {
    return static_cast<int>(smaller<unsigned>(token_of(key), size() - 1) / group_size);
  };
  write_once([&] {
    pass().floor = larger(query.survivors.last, query.order == Order::rank ? window.last : no_key);
    pass().first_group = by_id ? group_of(window.first) : 0;
    pass().end_group = by_id ? group_of(window.last) + 1 : group_count();
  });
}

/// Replaces the list with the query's tokens, if they fit.
__device__ __noinline__ inline bool collect_from_row() {
  bound_row_pass();
  write_once([] { workspace().collected = 0; });
  run_pass(PassKind::collect, true);
  write_once([] {
    pass().list_count = workspace().collected;
    known().list_floor = nan_key;
    known().list_is_sorted = false;
  });
  return pass().list_count <= list_capacity;
}

__device__ inline void narrow_list(bool whole_query) {
  write_once([&] {
    pass().whole_query = whole_query;
    workspace().collected = 0;
    known().list_is_sorted = false;
  });
  run_pass(PassKind::narrow);
}

__device__ __noinline__ inline Totals reported_totals() {
  const int warps = (pass().whole_cluster ? cluster_size() : 1) * crew_warps;
  Totals mine;
  for (int warp = lane(); warp < warps; warp += warp_size) add_to(mine, workspace().warp_totals[warp]);
  return warp_totals(mine);
}

__device__ inline KeyRange all_ids() { return {make_key(0, 0), make_key(0, size() - 1)}; }

/// Where the order keys near the goal are likely to be.
__device__ inline KeyRange likely_extent(Goal goal, bool listed) {
  const Query& query = pass().query;
  const float inverse_scale = __fdividef(1, query.weigher.scale);
  if (query.order == Order::id) return all_ids();
  if (query.order != Order::rank) {
    return {first_key_at(0), last_key_at(query.order == Order::nearest ? -14 * inverse_scale : -28)};
  }
  const Key first = smaller(query.survivors.first, known().scan_best);
  if (listed) return {first, larger(query.survivors.last, known().list_floor)};
  const float lowest = lowest_maximum();
  float depth = 8 * (value_of(first) - lowest);
  if (query.measure == Measure::weight) {
    // The tokens under this share of the best one's weight cannot make up what the goal leaves.
    const float left = static_cast<float>(known().row_mass - goal.value + 1) / full_weight;
    depth = inverse_scale * (goal.kind == Goal::Kind::amount ? -__log2f(left / size()) : 28);
  }
  return {first, larger(query.survivors.last, extent_below(first, lowest, depth).last)};
}

/// Picks a bucket by histogram, and one within that, until it holds few tokens. It overwrites the
/// query's window, which no stage sets for `select`.
__device__ __noinline__ inline Selected narrow_down(Goal goal, bool listed) {
  Query& query = pass().query;
  KeyRange extent = likely_extent(goal, listed);
  Selected selected;
  while (true) {
    const Buckets buckets(extent);
    write_once([&] {
      pass().buckets = buckets;
      pass().goal = goal;
    });
    if (listed) {
      narrow_list(false);
    } else {
      bound_row_pass();
      run_pass(PassKind::histogram, true);
    }
    const Found found = workspace().found;
    selected = {no_key, found.total};
    if (found.index < 0) break;
    goal = {.value = goal.amount(found.total) - found.before};
    if (listed && workspace().collected <= few_capacity) {
      selected = select_sorted(workspace().by_order, goal);
      break;
    }
    if (!listed) {
      const KeyRange bucket = buckets.range_of(found.index);
      const KeyRange all = query.order == Order::id ? all_ids() : KeyRange{};
      write_once([&] { query.window = overlap(overlap(bucket, all), query.window); });
      listed = collect_from_row();
    }
    const Totals totals = reported_totals();
    extent = {totals.first, totals.last};
    write_once([&] { query.window = extent; });
  }
  write_once([&] { query.window = {}; });
  return selected;
}

__device__ inline Selected select_in_list(Goal goal) {
  const Query& query = pass().query;
  const Workspace& space = workspace();
  if (!known().list_is_sorted || query.order > Order::id) return narrow_down(goal, true);
  if (asks(query, Order::rank, Measure::count) && goal.kind == Goal::Kind::amount &&
      space.by_order[0] <= query.survivors.first) {
    const Key key = goal.value <= few_capacity ? space.by_order[goal.value - 1] : no_key;
    return {key >= query.survivors.last ? key : no_key, 0};
  }
  return select_sorted(query.order == Order::id ? space.by_id : space.by_order, goal);
}

/// The floor of a longer list, after one that fell short of the goal or none at all.
__device__ inline Key next_floor(Goal goal, std::uint64_t listed_mass) {
  constexpr std::int32_t enough_for_most_nuclei = 40;
  const bool first = known().list_floor == nan_key;
  if (pass().query.measure != Measure::count) {
    return first ? floor_for_count(enough_for_most_nuclei) : floor_for_mass(goal.value, listed_mass);
  }
  const auto count = static_cast<std::int32_t>(smaller<std::uint64_t>(goal.value, list_capacity + 1));
  return floor_for_count(first ? count : smaller(4 * larger(count, pass().list_count), list_capacity));
}

__device__ __noinline__ inline Key select(Goal goal) {
  constexpr int most_lists = 5;
  const Key last = pass().query.survivors.last;
  // If the answer lies among the best tokens, a list of those may do without covering the query.
  const bool prefix = pass().query.order == Order::rank && goal.kind == Goal::Kind::amount;
  for (int lists = 0; lists < most_lists; ++lists) {
    const Key floor = known().list_floor;
    Selected selected{no_key, 0};
    if (floor <= last || (prefix && floor != nan_key)) selected = select_in_list(goal);
    if (floor <= last || selected.key != no_key) return selected.key;
    const Key next = prefix && lists < most_lists - 2 ? next_floor(goal, selected.total) : last;
    if (!gather(next < floor ? larger(next, last) : last)) break;
  }
  return narrow_down(goal, false).key;
}

__device__ __noinline__ inline Totals totals() {
  const bool listed = cover();
  bound_row_pass();
  write_once([&] { pass().over_list = listed; });
  run_pass(PassKind::totals, !listed);
  return reported_totals();
}

__device__ __noinline__ inline Ranked ranked(std::int32_t count) {
  Query& query = pass().query;
  Workspace& space = workspace();
  const Key last = select({.value = static_cast<std::uint64_t>(count)});
  KeyRange& range = query.order == Order::rank ? query.survivors : query.window;
  write_once([&] { range.last = larger(range.last, last); });
  if (known().list_floor > query.survivors.last) collect_from_row();
  if (!known().list_is_sorted || query.order != Order::rank) narrow_list(true);

  int found = 0;
#pragma unroll 1
  for (int i = lane(); i < few_capacity; i += warp_size) {
    const Key key = order_key_in(query, space.by_order[i]);
    const unsigned ballot = __ballot_sync(all_lanes, key != no_key);
    if (key != no_key) space.few[found + lanes_before(ballot)] = key;
    found += __popc(ballot);
  }
  __syncwarp();
  return {space.few, found};
}

}  // namespace tombola::kernels::cuda::lead
