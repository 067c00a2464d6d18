#pragma once

// How the leader answers the questions behind logprobs: the best few tokens, and a token's rank.

#include "kernels/cuda/select/leader_select.cuh"

namespace tombola::kernels::cuda::leader {

/// Whether the query is about all of the row's tokens from some key up, in rank order.
__device__ inline bool starts_at_best(const Query& query) {
  return query.order == Order::rank && query.survivors.first >= state().best && !has_window(query);
}

/// Ranks the tokens of any query.
__device__ __noinline__ inline Ranked select_and_sort(std::int32_t count) {
  Query& query = pass().query;
  Workspace& space = workspace();
  const Key last = select({.value = static_cast<std::uint64_t>(count)});
  KeyRange& range = query.order == Order::rank ? query.survivors : query.window;
  write_once([&] { range.last = larger(range.last, last); });
  if (state().list_floor > query.survivors.last) collect_from_row();
  if (!state().list_is_sorted || query.order != Order::rank) {
    write_once([] { state().list_is_sorted = false; });
    prepare_sort();
    clear_few(space.few_order_keys);
    run_pass(PassKind::sort_query);
  }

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

/// The first `count` order keys of the pass's query. Mostly they are the start of the sorted list.
__device__ inline Ranked ranked(std::int32_t count) {
  const Query& query = pass().query;
  if (!starts_at_best(query)) return select_and_sort(count);
  const Key* const sorted = workspace().by_order;
  const auto listed = [&] {
    return state().list_is_sorted &&
           (sorted[count - 1] != no_key || state().list_floor <= query.survivors.last);
  };
  if (!listed()) gather(larger(floor_for_count(count), query.survivors.last));
  if (!listed()) return select_and_sort(count);
  return {sorted, min(count_sorted(query.survivors), count)};
}

/// The number of tokens in the pass's query.
__device__ inline std::int32_t count() {
  const Query& query = pass().query;
  if (!starts_at_best(query)) return totals().count;
  const Key floor = query.survivors.last;
  if (floor > state().best) return 0;
  if (state().list_is_sorted && state().list_floor <= floor) return count_sorted(query.survivors);
  if (!pass().scan.row.is_unedited()) return totals().count;
  write_once([&] { pass().floor = floor; });
  return static_cast<int>(reported_sum(sweep_row(PassKind::count)));
}

}  // namespace tombola::kernels::cuda::leader
