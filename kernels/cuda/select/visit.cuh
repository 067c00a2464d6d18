#pragma once

// The passes that visit a query's tokens, in the list or in those groups of the row that can hold
// any.

#include "kernels/cuda/select/listed_groups.cuh"
#include "kernels/cuda/select/locate.cuh"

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
  if (query.measure == Measure::weight) return quick_weight(query.weigher, value_of(key));
  return rare_amount(query, value_of(key), token_of(key));
}

/// Calls `visit(vec, first_token, idle)` with the whole warp, for the vectors of the groups that
/// reach the pass's floor. The CTAs take turns at the groups.
template <class Visit>
__device__ inline void visit_row(const WorkerPlace& place, const Pass& pass, const Visit& visit) {
  constexpr int ahead = 3 * worker_threads;
  constexpr int listing = groups_per_listing<Workers>;
  const RowSource& row = pass.scan.row;
  const int thread = static_cast<int>(threadIdx.x);
#pragma unroll 1
  for (int base = pass.first_group / listing * listing; base < pass.end_group; base += listing) {
    sync_workers();
    if (thread == 0) workspace().groups_listed = 0;
    sync_workers();
    if (thread % (place.warps / worker_warps) == cluster_rank()) {
      list_groups<Workers>(place.summary.group_maxima, base, pass.floor,
                           groups_through<Workers>(base, pass.end_group - 1) &
                               ~groups_through<Workers>(base, pass.first_group - 1));
    }
    sync_workers();
    const int end = workspace().groups_listed * lanes_per_group;
#pragma unroll 1
    for (int i = thread + worker_threads; i < min(thread + ahead, end); i += worker_threads) {
      prefetch_vec(row, static_cast<int>(listed_vec(i)));
    }
#pragma unroll 1
    for (int first = warp_index() * warp_size; first < end; first += worker_threads) {
      const int i = first + lane();
      if (i + ahead < end) prefetch_vec(row, static_cast<int>(listed_vec(i + ahead)));
      const auto index = static_cast<int>(listed_vec(min(i, end - 1)));
      visit(read_vec(row, index, value_of(pass.floor)), index * vec_size, i >= end);
    }
  }
}

/// Calls `visit(rank key)` with the whole warp. Idle lanes get `no_key`.
template <class Team, class Visit>
__device__ inline void visit_list(int count, const Visit& visit) {
#pragma unroll 1
  for (int i = warp_index() * warp_size; i < count; i += Team::threads) {
    visit(i + lane() < count ? workspace().list[i + lane()] : no_key);
  }
}

/// A quick test on logits that every token of the pass's query passes.
class LogitFilter {
 public:
  __device__ explicit LogitFilter(const Pass& pass) : low_(value_of(pass.floor)) {
    const Query& query = pass.query;
    const Key window = query.order == Order::rank ? query.window.first : nan_key;
    high_ = fminf(value_of(smaller(query.survivors.first, window)), FLT_MAX);
    if (query.order != Order::nearest || query.window.first == nan_key) return;
    centre_ = query.centre;
    least_distance_ = -value_of(query.window.first);
  }

  /// A bit for each logit that passes.
  __device__ unsigned of(const Vec8& vec) const {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      const float logit = vec.logits[i];
      const bool too_near = fabsf(logit - centre_) < least_distance_;
      if (logit >= low_ && logit <= high_ && !too_near) bits |= 1U << i;
    }
    return bits;
  }

 private:
  float low_;
  float high_;
  float centre_ = 0;
  float least_distance_ = 0;
};

/// As `visit_list`, for the row's tokens that may belong to the query.
template <class Visit>
__device__ inline void visit_sparsely(const WorkerPlace& place, const Pass& pass,
                                      const Visit& visit) {
  const LogitFilter filter(pass);
  visit_row(place, pass, [&](const Vec8& vec, Token token, bool idle) {
    unsigned hits = idle ? 0 : filter.of(vec);
#pragma unroll 1
    for (; __any_sync(all_lanes, hits != 0); hits &= hits - 1) {
      const int i = __ffs(static_cast<int>(hits)) - 1;
      visit(hits != 0 ? make_key(vec.at(i), token + i) : no_key);
    }
  });
}

/// Lists a vector's `hits` in this CTA. Returns whether they fitted.
__device__ inline bool list_hits(const Vec8& vec, Token first, unsigned hits) {
  int index = add_in_shared(workspace().pass.found_by_cta, __popc(hits));
  if (index + __popc(hits) > list_capacity) return false;
#pragma unroll 1
  for (; hits != 0; hits &= hits - 1) {
    workspace().list[index++] = make_key(vec.at(lowest_bit(hits)), first + lowest_bit(hits));
  }
  return true;
}

/// Lists the query's tokens while they fit, and reports the extent of their order keys.
__device__ inline void run_collect(const WorkerPlace& place, const Pass& pass) {
  KeyRange extent{no_key, nan_key};
  bool full = false;
  const LogitFilter filter(pass);
  visit_row(place, pass, [&](const Vec8& vec, Token first, bool idle) {
    unsigned kept = 0;
#pragma unroll 1
    for (unsigned hits = idle ? 0 : filter.of(vec); hits != 0; hits &= hits - 1) {
      const int i = lowest_bit(hits);
      const Key order_key = order_key_in(pass.query, make_key(vec.at(i), first + i));
      if (order_key == no_key) continue;
      extent = {larger(extent.first, order_key), smaller(extent.last, order_key)};
      kept |= 1U << i;
    }
    if (kept != 0 && !full) full = !list_hits(vec, first, kept);
  });
  report_extent(place.home.warp_totals[place.warp], extent);
}

/// The workers add the other CTAs' lists to their own after `run_collect`, as far as those fit.
__device__ __noinline__ inline void merge_collected() {
  Workspace& space = workspace();
  int count = space.pass.found_by_cta;
#pragma unroll 1
  for (int rank = 1; rank < cluster_size(); ++rank) {
    const Workspace& other = workspace_of(rank);
    const int found = other.pass.found_by_cta;
    const int copied = count + found <= list_capacity ? found : 0;
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < copied; i += worker_threads) {
      space.list[count + i] = other.list[i];
    }
    count += found;
  }
  if (threadIdx.x == 0) space.pass.list_count = count;
}

__device__ inline bool asks(const Query& query, Order order, Measure measure) {
  return query.order == order && query.measure == measure;
}

__device__ inline bool has_window(const Query& query) {
  return query.window.first != nan_key || query.window.last != no_key;
}

}  // namespace tombola::kernels::cuda
