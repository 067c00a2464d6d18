#pragma once

// How the lead answers the query in `pass().query`. A question that the list covers never touches
// the row. Otherwise the list is made longer, and if that would overflow it, the crew narrows the
// answer down with histograms over the row.

#include "kernels/cuda/lead_blocks.cuh"

namespace tombola::kernels::cuda::lead {

struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case, if the query measures weight.
};

/// Walks `32 * share` sorted rank keys, and returns the one that reaches the goal.
template <int share, class Amount>
__device__ inline Selected walk_sorted(const Key* sorted, Goal goal, const Amount& amount_of) {
  std::uint64_t running[share];
  std::uint64_t mine = 0;
#pragma unroll
  for (int i = 0; i < share; ++i) running[i] = mine += amount_of(sorted[lane() * share + i]);
  const std::uint64_t total = warp_sum_narrow(mine);
  const std::uint64_t before = warp_running_sum(mine) - mine;
  const std::uint64_t wanted = goal.amount(total);
  if (total < wanted) return {no_key, total};
  int short_of_goal = 0;
#pragma unroll
  for (const std::uint64_t sum : running) short_of_goal += before + sum < wanted ? 1 : 0;
  return {sorted[__reduce_add_sync(all_lanes, short_of_goal)], total};
}

__device__ __noinline__ inline Selected weigh_sorted(const Key* sorted, KeyRange survivors,
                                                     Weigher weigher, Goal goal) {
  const auto weight_of = [&](Key key) {
    return weigher.weight(survivors.contains(key) ? value_of(key) : -infinity);
  };
  if (sorted[few_capacity / 2] == no_key)
    return walk_sorted<keys_per_lane / 2>(sorted, goal, weight_of);
  return walk_sorted<keys_per_lane>(sorted, goal, weight_of);
}

/// `sorted` holds rank keys in the query's order.
__device__ __noinline__ inline Selected select_sorted(const Key* sorted, Goal goal) {
  const Query& query = pass().query;
  const Selected selected =
      query.measure == Measure::weight
          ? weigh_sorted(sorted, query.survivors, query.weigher, goal)
          : walk_sorted<keys_per_lane>(sorted, goal, [&](Key key) {
              return query.survivors.contains(key) ? amount_in(query, key) : 0;
            });
  return {order_key_in(query, selected.key), selected.total};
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
  Key floor = query.order == Order::rank ? window.last : no_key;
  if (query.order == Order::nearest && window.last != no_key) {
    // A little low, for the rounding of the distance.
    floor = last_key_at(__fmaf_rd(value_of(window.last), 1.001F, query.centre));
  }
  write_once([&] {
    pass().floor = larger(query.survivors.last, floor);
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
    known().split.scale = 0;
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
  for (int warp = lane(); warp < warps; warp += warp_size)
    add_to(mine, workspace().warp_totals[warp]);
  return warp_totals(mine);
}

__device__ inline KeyRange all_ids() { return {make_key(0, 0), make_key(0, size() - 1)}; }

/// Where the order keys near the goal are likely to be.
__device__ __noinline__ inline KeyRange likely_extent(Goal goal, bool listed) {
  const Query& query = pass().query;
  const float inverse_scale = __fdividef(1, query.weigher.scale);
  if (query.order == Order::id) return all_ids();
  if (query.order != Order::rank) {
    return {first_key_at(0),
            last_key_at(query.order == Order::nearest ? -14 * inverse_scale : -28)};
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
__device__ __noinline__ inline Selected narrow_down(Goal goal, bool listed, KeyRange extent) {
  Query& query = pass().query;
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
  const Order order = pass().query.order;
  if (!known().list_is_sorted || order > Order::id) {
    return narrow_down(goal, true, likely_extent(goal, true));
  }
  return select_sorted(order == Order::id ? workspace().by_id : workspace().by_order, goal);
}

/// For a query that no list covers.
__device__ inline Key select_in_row(Goal goal) {
  if (asks(pass().query, Order::id, Measure::weight)) return select_from_split(goal);
  const KeyRange extent = likely_extent(goal, false);
  const Buckets buckets(extent);
  if (asks(pass().query, Order::rank, Measure::weight) && goal.kind == Goal::Kind::amount &&
      buckets.by_value()) {
    const KeyRange doubtful = sample_bracket(buckets, known().row_mass - goal.value + 1);
    const std::uint64_t sure = split_row(doubtful);
    if (sure < goal.value && pass().list_count <= list_capacity) {
      const KeyRange listed =
          doubtful.last < extent.last ? KeyRange{doubtful.first, extent.last} : doubtful;
      const Key key = narrow_down({.value = goal.value - sure}, true, listed).key;
      if (key != no_key) return key;
    }
  }
  return narrow_down(goal, false, extent).key;
}

/// The floor of the first list, for a goal among the best tokens.
__device__ inline Key first_floor(bool counting, Goal goal) {
  const std::uint64_t count = counting ? goal.value : enough_for_most_nuclei;
  return floor_for_count(
      static_cast<std::int32_t>(smaller<std::uint64_t>(count, list_capacity + 1)));
}

/// The floor of a longer list, after one that fell short of the goal.
__device__ inline Key next_floor(Goal goal, std::uint64_t listed_mass) {
  const bool counting = pass().query.measure == Measure::count;
  if (known().list_floor == nan_key) return first_floor(counting, goal);
  if (counting) {
    const auto count = static_cast<std::int32_t>(smaller<std::uint64_t>(goal.value, list_capacity));
    return floor_for_count(smaller(4 * larger(count, pass().list_count), list_capacity));
  }
  return floor_for_mass(goal.value, listed_mass);
}

__device__ __noinline__ inline Key select(Goal goal) {
  constexpr int most_lists = 5;
  const Query& query = pass().query;
  if (asks(query, Order::id, Measure::weight) && split_serves()) return select_from_split(goal);
  const Key last = query.survivors.last;
  // If the answer lies among the best tokens, a list of those may do without covering the query.
  const bool prefix = query.order == Order::rank && goal.kind == Goal::Kind::amount;
  for (int lists = 0; lists < most_lists; ++lists) {
    const Key floor = known().list_floor;
    Selected selected{no_key, 0};
    if (floor <= last || (prefix && floor != nan_key)) selected = select_in_list(goal);
    if (floor <= last || selected.key != no_key) return selected.key;
    const Key next = prefix && lists < most_lists - 2 ? next_floor(goal, selected.total) : last;
    const bool needs_split =
        query.measure == Measure::weight && next == no_key && size() > list_capacity;
    if (needs_split) break;
    // After the first overflow the floor is estimated more finely, so one more try is worth it.
    const bool may_retry = prefix && known().crowded_at == no_key;
    if (!gather(next < floor ? larger(next, last) : last) && !may_retry) break;
  }
  return select_in_row(goal);
}

/// For a count or a weight, in rank or id order. The query stays in registers. `nan_key` unless a
/// sorted list has the answer.
__device__ inline Key select_if_sorted(const Query& query, Goal goal) {
  const KeyRange survivors = query.survivors;
  const bool counting = query.measure == Measure::count;
  const bool prefix = query.order == Order::rank && goal.kind == Goal::Kind::amount;
  const bool covered = known().list_floor <= survivors.last;
  if (!known().list_is_sorted || !(covered || prefix)) return nan_key;
  const Key* const sorted = query.order == Order::id ? workspace().by_id : workspace().by_order;
  Key key = no_key;
  if (!counting) {
    key = weigh_sorted(sorted, survivors, query.weigher, goal).key;
  } else if (!prefix || sorted[0] > survivors.first) {
    return nan_key;
  } else if (goal.value <= few_capacity && sorted[goal.value - 1] >= survivors.last) {
    key = sorted[goal.value - 1];
  }
  if (key == no_key) return covered ? no_key : nan_key;
  return query.order == Order::id ? make_key(0, token_of(key)) : key;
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
