#pragma once

// How the leader answers the query in `pass().query`. A question that the list covers never touches
// the row. Otherwise the list is made longer, and if that would overflow it, the workers narrow the
// answer down with histograms over the row.

#include "kernels/cuda/select/leader_blocks.cuh"
#include "kernels/cuda/select/leader_sorted.cuh"
#include "kernels/stages/survivors.hpp"

namespace tombola::kernels::cuda::leader {

/// Tells the workers which groups a pass over the row must look at.
__device__ inline void bound_row_pass() {
  const Query& query = pass().query;
  const KeyRange window = query.window;
  // A window within one value, as that of the id order always is, is a range of ids.
  const bool by_id = (window.first >> 32) == (window.last >> 32);
  const auto group_in_row = [](Key key) {
    return static_cast<int>(smaller<unsigned>(group_of(key), (size() - 1) / group_size));
  };
  Key floor = query.order == Order::rank ? window.last : no_key;
  if (query.order == Order::nearest && window.last != no_key) {
    // A little low, for the rounding of the distance.
    floor = last_key_at(__fmaf_rd(value_of(window.last), 1.001F, query.centre));
  }
  write_once([&] {
    pass().floor = larger(query.survivors.last, floor);
    pass().first_group = by_id ? group_in_row(window.first) : 0;
    pass().end_group = by_id ? group_in_row(window.last) + 1 : group_count();
  });
}

/// Replaces the list with the query's tokens, if they fit.
__device__ __noinline__ inline bool collect_from_row() {
  bound_row_pass();
  write_once([] { pass().found_by_cta = 0; });
  run_pass(PassKind::collect, true);
  write_once([] { note_no_list(); });
  return pass().list_count <= list_capacity;
}

/// Where the keys are likely to be, in the orders that are not by rank or id.
__device__ inline KeyRange likely_extent_of_scores(const Query& query) {
  const float depth = query.order == Order::nearest ? __fdividef(14, query.weigher.scale) : 28;
  return {first_key_at(0), last_key_at(-depth)};
}

/// Where the order keys near the goal are likely to be.
__device__ __noinline__ inline KeyRange likely_extent_in_row(Goal goal) {
  const Query& query = pass().query;
  if (query.order == Order::id) return all_ids();
  if (query.order != Order::rank) return likely_extent_of_scores(query);
  const Key first = smaller(query.survivors.first, state().best);
  const float top = value_of(first);
  const float lowest = lowest_maximum();
  float depth = 8 * (top - lowest);
  if (query.measure == Measure::weight) {
    const float scale = query.weigher.scale;
    depth = goal.kind == Goal::Kind::amount
                ? depth_of_nucleus(state().row_mass - goal.value + 1, scale)
                : __fdividef(28, scale);
  }
  // If the maxima all tie, the ids are what matters.
  const Key last =
      top == lowest ? make_key(top, size() - 1) : last_key_at(top - clamped(depth, 0.F, 56.F));
  return {first, larger(query.survivors.last, last)};
}

/// As `narrow_list`, for the row.
__device__ __noinline__ inline Key narrow_row(Goal goal, KeyRange extent) {
  Query& query = pass().query;
  while (true) {
    const Buckets buckets(extent);
    write_once([&] {
      pass().buckets = buckets;
      pass().goal = goal;
    });
    bound_row_pass();
    run_pass(PassKind::histogram, true);
    const Found found = workspace().found;
    if (found.index < 0) return no_key;
    goal = {.value = found.rest};
    const KeyRange bucket = buckets.range_of(found.index);
    const KeyRange all = query.order == Order::id ? all_ids() : KeyRange{};
    write_once([&] { query.window = overlap(overlap(bucket, all), query.window); });
    const bool listed = collect_from_row();
    extent = reported_extent(cluster_size() * worker_warps);
    write_once([&] { query.window = listed ? KeyRange{} : extent; });
    if (listed) return narrow_list(goal, extent).key;
  }
}

__device__ __noinline__ inline Selected select_in_list(Goal goal) {
  const Query& query = pass().query;
  if (query.order > Order::id) return narrow_list(goal, likely_extent_of_scores(query));
  if (!state().list_is_sorted) {
    return narrow_list(goal, likely_extent(query, goal, state().best, state().list_floor));
  }
  return select_sorted(
      query, goal, [&](Key key, bool survives) { return survives ? amount_in(query, key) : 0; });
}

/// Answers a query that no list covers, by passes over the row.
__device__ inline Key select_in_row(Goal goal) {
  if (asks(pass().query, Order::id, Measure::weight)) return select_from_split(goal);
  return narrow_row(goal, likely_extent_in_row(goal));
}

/// The floor of the first list, for a goal among the best tokens.
__device__ inline Key first_floor(bool counting, Goal goal) {
  constexpr std::uint64_t enough_for_most_nuclei = 100;
  const std::uint64_t count = counting ? goal.value : enough_for_most_nuclei;
  return floor_for_count(
      static_cast<std::int32_t>(smaller<std::uint64_t>(count, list_capacity + 1)));
}

/// The floor of a longer list, after one that fell short of the goal.
__device__ inline Key next_floor(Goal goal, std::uint64_t listed_mass) {
  const bool counting = pass().query.measure == Measure::count;
  if (state().list_floor == nan_key) return first_floor(counting, goal);
  if (counting) {
    const auto count = static_cast<std::int32_t>(smaller<std::uint64_t>(goal.value, list_capacity));
    return floor_for_count(smaller(4 * larger(count, pass().list_count), list_capacity));
  }
  return floor_for_mass(goal.value, listed_mass);
}

/// Typical-p on a confident row ends among the best tokens. Since the total weight is known, a list
/// of those can give the answer. Returns `no_key` if it does not.
__device__ __noinline__ inline Key select_nearest_in_list(Goal goal) {
  constexpr int enough_for_most_rows = 1000;
  const Query& query = pass().query;
  constexpr float confident_gap_bits = 4.5F;
  if ((query.weigher.top - query.centre) * query.weigher.scale > confident_gap_bits) return no_key;
  const KnownWeight known = state().weighed;
  if (known.scale != query.weigher.scale || known.survivors.first != query.survivors.first ||
      known.survivors.last != query.survivors.last || has_window(query)) {
    return no_key;
  }
  if (state().list_floor == nan_key && !gather(floor_for_count(enough_for_most_rows)))
    return no_key;
  const float floor = value_of(state().list_floor);
  if (!(floor < query.centre)) return no_key;
  const Key key =
      narrow_list({.value = goal.amount(known.total)}, likely_extent_of_scores(query)).key;
  // No token outside the list is nearer to the centre than the floor is.
  return key > first_key_at(query.order_value(floor)) ? key : no_key;
}

__device__ __noinline__ inline Key select(Goal goal) {
  constexpr int most_lists = 5;
  const Query& query = pass().query;
  if (asks(query, Order::id, Measure::weight) && split_serves()) return select_from_split(goal);
  if (state().first_list_failed) {
    write_once([] { state().first_list_failed = false; });
    const KnownCut& cut = state().cut;
    const bool is_known = asks(query, Order::rank, Measure::weight) &&
                          asks_for_prefix(query, goal) && goal.value == cut.goal &&
                          query.weigher.scale == cut.scale &&
                          query.survivors.first >= state().best && query.survivors.last <= cut.last;
    return is_known ? cut.last : select_in_row(goal);
  }
  const Key last = query.survivors.last;
  if (asks(query, Order::nearest, Measure::weight) && state().list_floor > last) {
    if (const Key key = select_nearest_in_list(goal); key != no_key) return key;
  }
  const bool prefix = asks_for_prefix(query, goal);
  for (int lists = 0; lists < most_lists; ++lists) {
    const Key floor = state().list_floor;
    Selected selected{no_key, 0};
    if (floor <= last || (prefix && floor != nan_key)) selected = select_in_list(goal);
    if (floor <= last || selected.key != no_key) return selected.key;
    const Key next = prefix && lists < most_lists - 2 ? next_floor(goal, selected.total) : last;
    const bool needs_split =
        query.measure == Measure::weight && next == no_key && size() > list_capacity;
    if (needs_split) break;
    if (!gather(next < floor ? larger(next, last) : last)) break;
  }
  return select_in_row(goal);
}

__device__ __noinline__ inline Totals totals() {
  const Query& query = pass().query;
  // The survivors of an uncut row are not worth trying to list.
  const bool is_uncut = value_of(query.survivors.last) <= value_of(state().best) - ban_distance &&
                        size() > list_capacity && pass().scan.row.mask == nullptr &&
                        !pass().scan.row.rule.only_allowed;
  const bool listed = is_uncut ? state().list_floor <= query.survivors.last : cover();
  if (listed && state().list_is_sorted) {
    Totals mine;
#pragma unroll 1
    for (int i = lane(); i < pass().list_count; i += warp_size) {
      add_if_in(mine, pass().query, workspace().by_order[i]);
    }
    return warp_totals(mine);
  }
  const bool is_entropy = query.measure == Measure::entropy && !query.reweighting.active();
  int warps = 0;
  if (!listed && !has_window(query) && (is_entropy || query.measure == Measure::spread)) {
    warps = sweep_row(is_entropy ? PassKind::entropy : PassKind::spread);
  } else {
    bound_row_pass();
    write_once([&] { pass().over_list = listed; });
    run_pass(PassKind::totals, !listed);
    warps = (listed ? 1 : cluster_size()) * worker_warps;
  }
  const Totals totals = reported_totals(warps);
  if (is_entropy && !has_window(query)) {
    write_once([&] { state().weighed = {query.survivors, query.weigher.scale, totals.amount}; });
  }
  return totals;
}

}  // namespace tombola::kernels::cuda::leader
