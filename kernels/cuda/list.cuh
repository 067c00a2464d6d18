#pragma once

// The passes that make the list of candidates and narrow it down. Nearly every row runs the first,
// so it does as little as it can: a GPU is slow at anything that one warp does in sequence.

#include "kernels/cuda/visit.cuh"

namespace tombola::kernels::cuda {

inline constexpr int keys_per_lane = few_capacity / warp_size;

/// A barrier must follow before `sort_few`.
__device__ inline void clear_sorted() {
  if (threadIdx.x >= few_capacity) return;
  workspace().by_order[threadIdx.x] = no_key;
  workspace().by_id[threadIdx.x] = no_key;
}

/// A warp places one key at a time, by counting the keys that come before it.
template <int share>
__device__ inline void sort_keys(const Key* order_keys, const Key* keys, int count) {
  Key others[share];
#pragma unroll
  for (int i = 0; i < share; ++i) {
    others[i] = i * warp_size + lane() < count ? order_keys[i * warp_size + lane()] : no_key;
  }
#pragma unroll 1
  for (int index = warp_index(); index < count; index += crew_warps) {
    const Key mine = order_keys[index];
    unsigned before = 0;
#pragma unroll
    for (const Key other : others) {
      if (other > mine) before += 1;
      if (static_cast<unsigned>(other) > static_cast<unsigned>(mine)) before += 1U << 16;
    }
    before = __reduce_add_sync(all_lanes, before);
    // One lane writes each order.
    Key* const out =
        lane() == 0 ? workspace().by_order + (before & 0xFFFF) : workspace().by_id + (before >> 16);
    if (lane() < 2 && mine != no_key) *out = keys[index];
  }
}

__device__ inline void sort_few(const Key* order_keys, const Key* keys, int count) {
  if (count <= few_capacity / 2) return sort_keys<keys_per_lane / 2>(order_keys, keys, count);
  sort_keys<keys_per_lane>(order_keys, keys, count);
}

/// Lists the groups whose maxima reach the floor, unless they outnumber the list.
__device__ inline void list_groups(const Summary& summary, int size, Key floor) {
  Workspace& space = workspace();
  const auto floor_bits = static_cast<unsigned>(floor >> 32);
#pragma unroll 1
  for (int block = static_cast<int>(threadIdx.x); block < block_count(size);
       block += crew_threads) {
    if (bound_of(summary.block_maxima[block], block * block_size) < floor) continue;
    const auto* const words = reinterpret_cast<const uint4*>(summary.group_maxima) + 2 * block;
    const uint4 left = words[0];
    const uint4 right = words[1];
    const unsigned maxima[] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < groups_per_block; ++i) {
      if (maxima[i] >= floor_bits) hits |= 1U << i;
    }
    int index = atomicAdd(&space.groups_listed, __popc(hits));
    if (index + __popc(hits) > list_capacity) return;
#pragma unroll 1
    for (; hits != 0; hits &= hits - 1) {
      space.groups_to_read[index++] =
          static_cast<std::uint16_t>(block * groups_per_block + __ffs(static_cast<int>(hits)) - 1);
    }
  }
}

/// Lists, with their unedited logits, the tokens of the listed groups that may reach the floor.
template <bool shortcut>
__device__ inline void list_tokens(const RowSource& row, int groups, float floor) {
  constexpr int groups_at_once = crew_threads / lanes_per_group;
  Workspace& space = workspace();
  const bool has_bits = row.mask != nullptr || row.rule.may_raise || row.rule.only_allowed;
  const auto octet_at = [&](int i) {
    return space.groups_to_read[i] * lanes_per_group + lane() % lanes_per_group;
  };
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x) / lanes_per_group; i < groups; i += groups_at_once) {
    const int index = octet_at(i);
    if (shortcut && index * octet_size >= row.size) continue;
    // Each round starts the two after it, or the one that is new among them.
    for (int next = i + (i < groups_at_once ? 1 : 2) * groups_at_once;
         !shortcut && next < smaller(groups, i + 3 * groups_at_once); next += groups_at_once) {
      prefetch_octet(row, octet_at(next));
    }
    if (shortcut && row.slot.marked != nullptr) prefetch_edits(row.slot, index);
    const Octet octet = shortcut ? widen(load_packed(row.logits, row.dtype, index), row.dtype)
                                 : read_unedited(row, index);
    unsigned hits = octet.from(floor);
    if (has_bits) {
      const unsigned marked = byte_of(row, row.slot.marked, index, 0);
      if (row.rule.may_raise) hits |= marked;
      hits &= byte_of(row, row.mask, index, 0xFF) & (row.rule.only_allowed ? marked : 0xFF);
    }
    if (hits == 0) continue;
    int place = atomicAdd(&space.collected, __popc(hits));
    if (place + __popc(hits) > list_capacity) return;
#pragma unroll 1
    for (; hits != 0; hits &= hits - 1) {
      const int offset = __ffs(static_cast<int>(hits)) - 1;
      space.list[place++] = make_key(fminf(octet.at(offset), FLT_MAX), index * octet_size + offset);
    }
  }
}

/// Edits the listed tokens, a thread to each, and makes holes of those that end below the floor.
__device__ inline void edit_list(const RowSource& row, int count, Key floor) {
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x); i < count; i += crew_threads) {
    Key key = workspace().list[i];
    const Token token = token_of(key);
    if (row.slot.marked != nullptr) {
      // The entry is read before its bit is known, so that the two loads overlap.
      const unsigned word = __ldcg(row.slot.marked + token / 32);
      const Edit edit = load_edit(row.slot, token);
      if ((word >> (token % 32) & 1) != 0)
        key = make_key(row.rule.apply(value_of(key), edit), token);
    }
    workspace().list[i] = key >= floor ? key : no_key;
  }
}

/// `Workspace::collected` ends above the capacity if the tokens do not fit.
template <bool shortcut = false>
__device__ inline void run_gather(const Summary& summary, const Pass& pass) {
  Workspace& space = workspace();
  const RowSource& row = pass.scan.row;
  const Key floor = pass.floor;
  clear_sorted();
  list_groups(summary, row.size, floor);
  sync_crew();
  const int groups = space.groups_listed;
  if (groups > pass.most_groups) {
    if (threadIdx.x == 0) space.collected = list_capacity + 1;
    return;
  }
  list_tokens<shortcut>(row, groups, value_of(floor));
  sync_crew();
  const int count = space.collected;
  if (count > list_capacity) return;
  if (row.slot.marked != nullptr || floor != last_key_at(value_of(floor))) {
    edit_list(row, count, floor);
    sync_crew();
  }
  if (count <= few_capacity) sort_few(space.list, space.list, count);
}

/// Calls `visit(rank key, order key or no_key, amount)` for the list, as `visit_list` does.
template <class Visit>
__device__ inline void visit_query_in_list(const Pass& pass, const Visit& visit) {
  const bool by_id = asks(pass.query, Order::id, Measure::weight);
  if (!by_id && !asks(pass.query, Order::rank, Measure::weight)) {
    visit_list(pass, [&](Key key) {
      visit(key, order_key_in(pass.query, key), [&] { return amount_in(pass.query, key); });
    });
    return;
  }
  const KeyRange survivors = pass.query.survivors;
  const KeyRange window = pass.query.window;
  const Weigher weigher = pass.query.weigher;
  visit_list(pass, [&](Key key) {
    const Key order_key = by_id ? make_key(0, token_of(key)) : key;
    visit(key, survivors.contains(key) && window.contains(order_key) ? order_key : no_key,
          [&] { return weigher.weight(value_of(key)); });
  });
}

/// Sorts the bucket into `by_order`, or reports its extent if it holds more than a few.
__device__ inline void run_narrow(const CrewPlace& place, const Pass& pass) {
  Workspace& space = workspace();
  KeyRange bucket;
  clear_sorted();
  if (!pass.whole_query) {
    const Buckets buckets = pass.buckets;
    clear_histogram();
    visit_query_in_list(pass, [&](Key /*key*/, Key order_key, const auto& amount) {
      if (order_key != no_key)
        add_to_histogram(buckets.of(order_key, value_of(order_key)), amount());
    });
    sync_crew();
    locate(merged_histogram(pass), pass.goal);
    sync_crew();
    if (space.found.index < 0) return;
    bucket = buckets.range_of(space.found.index);
  }
  Collector collector;
  visit_query_in_list(pass, [&](Key key, Key order_key, const auto& /*amount*/) {
    const int index =
        collector.add(place, bucket.contains(order_key) ? order_key : no_key, few_capacity);
    if (index < 0) return;
    space.few[index] = key;
    space.few_order_keys[index] = order_key;
  });
  sync_crew();
  if (space.collected <= few_capacity) {
    sort_few(space.few_order_keys, space.few, space.collected);
  } else {
    collector.publish_extent(place);
  }
}

}  // namespace tombola::kernels::cuda
