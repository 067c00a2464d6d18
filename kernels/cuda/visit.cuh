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

/// A warp's share of a row.
struct BlockRange {
  int first;
  int end;
  int stride;
};

/// Calls `visit(octet, block)` with the whole warp. `floor` is that of `read_octet`.
template <class Visit>
__device__ inline void visit_blocks(const RowSource& row, BlockRange blocks, float floor,
                                    const Visit& visit) {
  constexpr int lead = 3;
  const int step = blocks.stride * warp_size;
  for (int i = 1; i < lead; ++i) prefetch_octet(row, blocks.first * warp_size + lane() + i * step);
#pragma unroll 1
  for (int block = blocks.first; block < blocks.end; block += blocks.stride) {
    const int index = block * warp_size + lane();
    prefetch_octet(row, index + lead * step);
    visit(read_octet(row, index, floor), block);
  }
}

/// Calls `visit(octet, first_token, idle)` with the whole warp. Each warp lists the groups that it
/// must read, then reads eight at once.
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
      const bool wanted = bound_of(maximum, group * group_size) >= pass.floor;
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
      prefetch_octet(pass.scan.row, octet_at(i));
    }
#pragma unroll 1
    for (int i = 0; i < count; i += groups_at_once) {
      if (i + lead < count) prefetch_octet(pass.scan.row, octet_at(i + lead));
      const int index = octet_at(i);
      const bool idle = i + lane() / lanes_per_group >= count;
      visit(read_octet(pass.scan.row, index, floor), index * octet_size, idle);
    }
  }
}

/// Calls `visit(rank key)` with the whole warp. Idle lanes get `no_key`.
template <class Visit>
__device__ inline void visit_list(const Pass& pass, const Visit& visit) {
  const int count = pass.list_count;
#pragma unroll 1
  for (int i = warp_index() * warp_size; i < count; i += crew_threads) {
    visit(i + lane() < count ? workspace().list[i + lane()] : no_key);
  }
}

/// As `visit_list`, for the row's tokens that may belong to the query.
template <class Visit>
__device__ inline void visit_sparsely(const CrewPlace& place, const Pass& pass,
                                      const Visit& visit) {
  const Query& query = pass.query;
  const float low = value_of(pass.floor);
  const Key first =
      smaller(query.survivors.first, query.order == Order::rank ? query.window.first : nan_key);
  const float high = fminf(value_of(first), FLT_MAX);
  visit_row(place, pass, [&](const Octet& octet, Token token, bool idle) {
    unsigned hits = idle ? 0 : octet.within(low, high);
#pragma unroll 1
    for (; __any_sync(all_lanes, hits != 0); hits &= hits - 1) {
      const int i = __ffs(static_cast<int>(hits)) - 1;
      visit(hits != 0 ? make_key(octet.at(i), token + i) : no_key);
    }
  });
}

/// With the whole warp.
__device__ inline void report_extent(Totals& report, KeyRange mine) {
  const KeyRange extent{warp_max(mine.first), warp_min(mine.last)};
  if (lane() != 0) return;
  report.first = extent.first;
  report.last = extent.last;
}

/// Lists the query's tokens while they fit, and reports the extent of their order keys.
__device__ inline void run_collect(const CrewPlace& place, const Pass& pass) {
  KeyRange extent{no_key, nan_key};
  bool full = false;
  visit_sparsely(place, pass, [&](Key key) {
    const Key order_key = order_key_in(pass.query, key);
    const unsigned ballot = __ballot_sync(all_lanes, order_key != no_key);
    if (order_key != no_key) {
      extent = {larger(extent.first, order_key), smaller(extent.last, order_key)};
    }
    if (ballot == 0 || full) return;
    int start = lane() == 0 ? atomicAdd(&place.home.collected, __popc(ballot)) : 0;
    start = __shfl_sync(all_lanes, start, 0);
    full = start + __popc(ballot) > list_capacity;
    if (order_key != no_key && !full) place.home.list[start + lanes_before(ballot)] = key;
  });
  report_extent(place.home.warp_totals[place.warp], extent);
}

/// A query in rank order, copied to registers, with its measure known to the compiler.
template <Measure measure>
__device__ inline Query specialised(const Query& query) {
  return {.survivors = overlap(query.survivors, query.window),
          .measure = measure,
          .inverse_unit = query.inverse_unit,
          .weigher = query.weigher};
}

__device__ inline bool asks(const Query& query, Order order, Measure measure) {
  return query.order == order && query.measure == measure;
}

template <Measure measure>
__device__ inline void total_densely(const CrewPlace& place, const Pass& pass, Totals& mine) {
  const Query query = specialised<measure>(pass.query);
  visit_row(place, pass, [&](const Octet& octet, Token first, bool idle) {
#pragma unroll
    for (int i = 0; i < octet_size; ++i) {
      const float logit = octet.logits[i];
      const Key key = make_key(logit, first + i);
      if (idle || !query.survivors.contains(key)) continue;
      add_to(mine, {query.amount(logit, 0), query.moment(logit), key, key, 1});
    }
  });
}

__device__ inline void run_totals(const CrewPlace& place, const Pass& pass) {
  const Query& query = pass.query;
  Totals mine;
  const auto add = [&](Key key) {
    const Key order_key = order_key_in(query, key);
    if (order_key == no_key) return;
    add_to(mine, {amount_in(query, key), query.moment(value_of(key)), order_key, order_key, 1});
  };
  if (pass.over_list) {
    visit_list(pass, add);
  } else if (asks(query, Order::rank, Measure::entropy)) {
    total_densely<Measure::entropy>(place, pass, mine);
  } else if (asks(query, Order::rank, Measure::spread)) {
    total_densely<Measure::spread>(place, pass, mine);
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

/// Fills this block's histogram from the row.
__device__ inline void run_histogram(const CrewPlace& place, const Pass& pass) {
  clear_histogram();
  const Buckets buckets = pass.buckets;
  HistogramRun run;
  if (asks(pass.query, Order::rank, Measure::weight)) {
    const Query query = specialised<Measure::weight>(pass.query);
    visit_row(place, pass, [&](const Octet& octet, Token first, bool idle) {
      if (idle) return;
      const auto add_all = [&](const auto& bucket_of) {
#pragma unroll
        for (int i = 0; i < octet_size; ++i) {
          const float logit = octet.logits[i];
          const Key key = make_key(logit, first + i);
          run.add(bucket_of(key, logit),
                  query.survivors.contains(key) ? query.weigher.weight(logit) : 0);
        }
      };
      if (buckets.by_value()) {
        add_all([&](Key /*key*/, float logit) { return buckets.of_value(logit); });
      } else {
        add_all([&](Key key, float /*logit*/) { return buckets.of_key(key); });
      }
    });
  } else if (asks(pass.query, Order::nearest, Measure::weight) && buckets.by_value() &&
             pass.query.window.first == nan_key && pass.query.window.last == no_key) {
    const Query query = specialised<Measure::weight>(pass.query);
    const float centre = pass.query.centre;
    visit_row(place, pass, [&](const Octet& octet, Token first, bool idle) {
#pragma unroll
      for (int i = 0; i < octet_size; ++i) {
        const float logit = octet.logits[i];
        const bool kept = !idle && query.survivors.contains(make_key(logit, first + i));
        run.add(buckets.of_value(-fabsf(logit - centre)), kept ? query.weigher.weight(logit) : 0);
      }
    });
  } else {
    visit_sparsely(place, pass, [&](Key key) {
      const Key order_key = order_key_in(pass.query, key);
      if (order_key == no_key) return;
      run.add(buckets.of(order_key, value_of(order_key)), amount_in(pass.query, key));
    });
  }
  run.flush();
}

__device__ inline void run_probabilities(const CrewPlace& place, const Pass& pass) {
  const int octets = (pass.scan.row.size + octet_size - 1) / octet_size;
  for (int index = place.warp * warp_size + lane(); index < octets;
       index += place.warps * warp_size) {
    const Octet octet = read_octet(pass.scan.row, index);
#pragma unroll 1
    for (int i = 0; i < smaller(octet_size, pass.scan.row.size - index * octet_size); ++i) {
      const Token token = index * octet_size + i;
      pass.probabilities[token] = pass.query.probability(octet.at(i), token, pass.goal.value);
    }
  }
}

}  // namespace tombola::kernels::cuda
