#pragma once

// The passes that visit a query's tokens, in the list or in those groups of the row that can hold
// any.

#include "kernels/cuda/locate.cuh"

namespace tombola::kernels::cuda {

/// The rare orders and measures stay out of line, which keeps the common code short.
__device__ __noinline__ inline Key rare_order_key(const Query& query, float logit, Token token) {
  return query.order_key(logit, token);
}

__device__ __noinline__ inline std::uint64_t rare_amount(const Query& query, float logit,
                                                         Token token) {
  return query.amount(logit, token);
}

/// The order key of the token with this rank key, or `no_key` if the query leaves it out.
__device__ inline Key order_key_in(const Query& query, Key key) {
  if (!query.survivors.contains(key)) return no_key;
  if (query.order != Order::rank) {
    key = query.order == Order::id ? make_key(0, token_of(key))
                                   : rare_order_key(query, value_of(key), token_of(key));
  }
  return query.window.contains(key) ? key : no_key;
}

__device__ inline std::uint64_t amount_in(const Query& query, Key key) {
  if (query.measure == Measure::count) return 1;
  if (query.measure == Measure::weight) return query.weigher.weight(value_of(key));
  return rare_amount(query, value_of(key), token_of(key));
}

/// Calls `visit(octet, first_token, idle)` with the whole warp, until it returns false. Each warp lists the groups that it must read, then reads eight at once.
template <class Visit>
__device__ inline void visit_row(const CrewPlace& place, const Pass& pass, const Visit& visit) {
  constexpr int groups_at_once = warp_size / lanes_per_group;
  std::uint16_t* const groups = workspace().groups_to_read[warp_index()];
  const int stride = place.warps * warp_size;
  const float floor = value_of(pass.floor);
  for (int base = pass.first_group + place.warp * warp_size; base < pass.end_group;) {
    int count = 0;
    __syncwarp();
#pragma unroll 3
    for (int round = 0; round < listing_rounds; ++round, base += stride) {
      const int group = base + lane();
      const unsigned maximum = group < pass.end_group ? place.summary.group_maxima[group] : 0;
      const bool wanted =
          ((Key{maximum} << 32) | ~static_cast<unsigned>(group * group_size)) >= pass.floor;
      const unsigned ballot = __ballot_sync(all_lanes, wanted);
      if (wanted) groups[count + lanes_before(ballot)] = static_cast<std::uint16_t>(group);
      count += __popc(ballot);
    }
    __syncwarp();
    if (count == 0) continue;

    const auto octet_at = [&](int i) {
      const int mine = smaller(i + lane() / lanes_per_group, count - 1);
      return groups[mine] * lanes_per_group + lane() % lanes_per_group;
    };
    constexpr int lead = 4 * groups_at_once;
#pragma unroll 1
    for (int i = groups_at_once; i < smaller(lead, count); i += groups_at_once) {
      prefetch_octet(pass.row, octet_at(i));
    }
#pragma unroll 1
    for (int i = 0; i < count; i += groups_at_once) {
      if (i + lead < count) prefetch_octet(pass.row, octet_at(i + lead));
      const int index = octet_at(i);
      const bool idle = i + lane() / lanes_per_group >= count;
      if (!visit(read_octet(pass.row, index, floor), index * octet_size, idle)) return;
    }
  }
}

/// Calls `visit(rank key)` with the whole warp, until it returns false. Idle lanes get `no_key`.
template <class Visit>
__device__ inline void visit_keys(const CrewPlace& place, const Pass& pass, const Visit& visit) {
  if (pass.over_list) {
#pragma unroll 1
    for (int i = place.warp * warp_size; i < pass.list_count; i += crew_threads) {
      if (!visit(i + lane() < pass.list_count ? workspace().list[i + lane()] : no_key)) return;
    }
    return;
  }
  const Query& query = pass.query;
  const float low = value_of(pass.floor);
  const float high = value_of(
      smaller(query.survivors.first, query.order == Order::rank ? query.window.first : nan_key));
  visit_row(place, pass, [&](const Octet& octet, Token first, bool idle) {
    unsigned hits = idle ? 0 : octet.within(low, fminf(high, FLT_MAX));
#pragma unroll 1
    for (; __any_sync(all_lanes, hits != 0); hits &= hits - 1) {
      const int i = __ffs(static_cast<int>(hits)) - 1;
      if (!visit(hits != 0 ? make_key(octet.at(i), first + i) : no_key)) return false;
    }
    return true;
  });
}

/// Counts all the tokens, lists those that fit, and reports the extent of their order keys.
__device__ inline void run_collect(const CrewPlace& place, const Pass& pass) {
  Key* const out = pass.over_list ? place.home.few : place.home.list;
  const int capacity = pass.over_list ? few_capacity : list_capacity;
  Key first = no_key;
  Key last = nan_key;
  bool full = false;
  visit_keys(place, pass, [&](Key key) {
    const Key order_key = order_key_in(pass.query, key);
    const unsigned ballot = __ballot_sync(all_lanes, order_key != no_key);
    if (order_key != no_key) {
      first = larger(first, order_key);
      last = smaller(last, order_key);
    }
    if (ballot == 0 || full) return true;
    int start = lane() == 0 ? atomicAdd(&place.home.collected, __popc(ballot)) : 0;
    start = __shfl_sync(all_lanes, start, 0);
    const int index = start + lanes_before(ballot);
    if (order_key != no_key && index < capacity) out[index] = key;
    full = start + __popc(ballot) > capacity;
    return !(full && pass.stop_when_full);
  });
  first = warp_max(first);
  last = warp_min(last);
  if (lane() != 0) return;
  place.home.warp_totals[place.warp].first = first;
  place.home.warp_totals[place.warp].last = last;
}

/// For passes over much of the row: `visit(query, logit, token)` for each survivor, unrolled, with
/// the order and the measure known to the compiler.
template <Order order, Measure measure, class Visit>
__device__ inline void visit_densely(const CrewPlace& place, const Pass& pass, const Visit& visit) {
  const Query query{.survivors = pass.query.survivors,
                    .window = pass.query.window,
                    .order = order,
                    .measure = measure,
                    .centre = pass.query.centre,
                    .inverse_unit = pass.query.inverse_unit,
                    .weigher = pass.query.weigher};
  visit_row(place, pass, [&](const Octet& octet, Token first, bool idle) {
    if (idle) return true;
#pragma unroll
    for (int i = 0; i < octet_size; ++i) {
      if (query.contains(octet.logits[i], first + i)) visit(query, octet.logits[i], first + i);
    }
    return true;
  });
}

__device__ inline bool is_dense(const Pass& pass, Order order, Measure measure) {
  return !pass.over_list && pass.query.order == order && pass.query.measure == measure;
}

__device__ inline void run_totals(const CrewPlace& place, const Pass& pass) {
  Totals mine;
  const auto add = [&](const Query& query, float logit, Token token) {
    const Key key = query.order_key(logit, token);
    add_to(mine, {query.amount(logit, token), query.moment(logit), key, key, 1});
  };
  if (is_dense(pass, Order::rank, Measure::entropy)) {
    visit_densely<Order::rank, Measure::entropy>(place, pass, add);
  } else if (is_dense(pass, Order::rank, Measure::spread)) {
    visit_densely<Order::rank, Measure::spread>(place, pass, add);
  } else {
    visit_keys(place, pass, [&](Key key) {
      if (order_key_in(pass.query, key) != no_key) add(pass.query, value_of(key), token_of(key));
      return true;
    });
  }
  mine = warp_totals(mine);
  if (lane() == 0) place.home.warp_totals[place.warp] = mine;
}

/// Fills this block's histogram. `locate_bucket` follows.
__device__ inline void run_histogram(const CrewPlace& place, const Pass& pass) {
  clear_histogram();
  // A run of tokens in one bucket costs one atomic, so tied and sorted rows do not queue for it.
  const Buckets buckets = pass.buckets;
  int bucket = 0;
  std::uint64_t sum = 0;
  const auto add = [&](Key order_key, float order_value, std::uint64_t amount) {
    const int next = buckets.of(order_key, order_value);
    if (next != bucket) {
      if (sum != 0) add_to_histogram(bucket, sum);
      bucket = next;
      sum = 0;
    }
    sum += amount;
  };
  const auto add_token = [&](const Query& query, float logit, Token token) {
    add(query.order_key(logit, token), query.order_value(logit), query.amount(logit, token));
  };
  if (is_dense(pass, Order::rank, Measure::weight)) {
    visit_densely<Order::rank, Measure::weight>(place, pass, add_token);
  } else if (is_dense(pass, Order::id, Measure::weight)) {
    visit_densely<Order::id, Measure::weight>(place, pass, add_token);
  } else {
    visit_keys(place, pass, [&](Key key) {
      const Key order_key = order_key_in(pass.query, key);
      if (order_key != no_key) add(order_key, value_of(order_key), amount_in(pass.query, key));
      return true;
    });
  }
  if (sum != 0) add_to_histogram(bucket, sum);
}

__device__ inline void run_probabilities(const CrewPlace& place, const Pass& pass) {
  const int octets = (pass.row.size + octet_size - 1) / octet_size;
  for (int index = place.warp * warp_size + lane(); index < octets;
       index += place.warps * warp_size) {
    const Octet octet = read_octet(pass.row, index);
#pragma unroll 1
    for (int i = 0; i < smaller(octet_size, pass.row.size - index * octet_size); ++i) {
      const Token token = index * octet_size + i;
      pass.probabilities[token] = pass.query.probability(octet.at(i), token, pass.goal.value);
    }
  }
}

}  // namespace tombola::kernels::cuda
