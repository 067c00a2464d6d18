#pragma once

// The pass that makes the list of candidates. Nearly every row runs it, so it does as little as it
// can: after the scan, a row's time is its number of instructions in sequence.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

/// Four lanes compare one of a few keys with all the others, two at a time.
inline constexpr int lanes_per_key = 4;
inline constexpr int keys_per_warp = warp_size / lanes_per_key;
/// Such keys are padded with `no_key` to a multiple of this.
inline constexpr int keys_per_round = 4 * lanes_per_key;

/// Calls `visit(index)` for this lane's share of the pairs of `count` keys.
template <class Visit>
__device__ inline void visit_pairs(int count, const Visit& visit) {
#pragma unroll 1
  for (int first = 0; first < count / 2 + count % 2; first += keys_per_round / 2) {
    visit(first + lane() % lanes_per_key);
    visit(first + lane() % lanes_per_key + lanes_per_key);
  }
}

template <class T>
__device__ inline T sum_for_key(T mine) {
  mine += __shfl_xor_sync(all_lanes, mine, 1);
  return mine + __shfl_xor_sync(all_lanes, mine, 2);
}

__device__ inline ulonglong2 pair_of(const Key* keys, int index) {
  return reinterpret_cast<const ulonglong2*>(keys)[index];
}

/// With a whole warp.
__device__ inline void clear_few(Key* keys) {
#pragma unroll
  for (int i = 0; i < few_capacity / 2; i += warp_size)
    reinterpret_cast<uint4*>(keys)[i + lane()] = {};
}

/// The lead does this before a pass that may sort `keys`.
__device__ inline void prepare_sort(Key* keys) {
  clear_few(keys);
  clear_few(workspace().by_order);
  clear_few(workspace().by_id);
  if (lane() == 0) workspace().collected = 0;
}

/// Places each key by counting the keys that come before it.
__device__ inline void sort_few(const Key* order_keys, const Key* keys, int count) {
#pragma unroll 1
  for (int first = warp_index() * keys_per_warp; first < count;
       first += crew_warps * keys_per_warp) {
    const int index = first + lane() / lanes_per_key;
    const Key mine = order_keys[index];
    unsigned before = 0;
    visit_pairs(count, [&](int pair) {
      const ulonglong2 others = pair_of(order_keys, pair);
      for (const Key other : {others.x, others.y}) {
        if (other > mine) before += 1;
        if (static_cast<unsigned>(other) > static_cast<unsigned>(mine)) before += 1U << 16;
      }
    });
    before = sum_for_key(before);
    // One lane writes each order.
    Key* const out = lane() % 2 == 0 ? workspace().by_order + (before & 0xFFFF)
                                     : workspace().by_id + (before >> 16);
    if (lane() % lanes_per_key < 2 && mine != no_key) *out = keys[index];
  }
}

/// A bit for each of this thread's groups of one listing whose maximum reaches `floor`.
__device__ inline unsigned groups_reaching(const std::uint32_t* maxima, unsigned floor) {
  unsigned hits = 0;
#pragma unroll
  for (int i = 0; i < listing_rounds; ++i) {
    if (maxima[threadIdx.x + i * crew_threads] >= floor) hits |= 1U << i;
  }
  return hits;
}

/// Lists this warp's share of the groups that may hold a key from `floor` up. Returns their number,
/// which may be more than were written.
template <bool any_floor>
__device__ inline int list_groups(const std::uint32_t* maxima, int size, Key floor,
                                  std::uint16_t* groups) {
  const auto floor_bits = static_cast<unsigned>(floor >> 32);
  int count = 0;
  int base = 0;
#pragma unroll 1
  do {
    const int first = base + static_cast<int>(threadIdx.x);
    unsigned hits = groups_reaching(maxima + base, floor_bits);
    if (any_floor) {
      // Past the floor's own id, a tie is not enough.
      const auto last = static_cast<int>(static_cast<unsigned>(token_of(floor)) / group_size);
      const int rounds = clamped((last - first + crew_threads) / crew_threads, 0, listing_rounds);
      hits &= groups_reaching(maxima + base, floor_bits + 1) | ((1U << rounds) - 1);
    }
#pragma unroll 1
    for (unsigned ballot; (ballot = __ballot_sync(all_lanes, hits != 0)) != 0; hits &= hits - 1) {
      if (const int place = count + lanes_before(ballot); hits != 0 && place < groups_per_warp) {
        groups[place] = static_cast<std::uint16_t>(first + lowest_bit(hits) * crew_threads);
      }
      count += __popc(ballot);
    }
    base += groups_per_listing;
  } while (base * group_size < size);
  return count;
}

/// A warp's groups, of which it reads eight in a round, an octet to a lane.
struct GroupsToRead {
  static constexpr int per_round = warp_size / lanes_per_group;
  static constexpr int most_rounds = 4;

  const std::uint16_t* groups;
  int count;

  /// Past the row's end if this lane has none in that round.
  __device__ int octet(int round) const {
    const int index = round * per_round + lane() / lanes_per_group;
    const int group = index < count ? groups[index] : limits::max_vocabulary / group_size;
    return group * lanes_per_group + lane() % lanes_per_group;
  }
};

/// A byte for each round, with a bit for each logit that reaches the floor.
template <DType dtype, int rounds>
__device__ inline unsigned candidates_of_plain(const void* logits, int size, GroupsToRead groups,
                                               float floor) {
  PackedOctet packed[rounds];
  unsigned valid = 0;
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    // An idle lane reads the row's start, which costs less than a branch.
    const int index = groups.octet(i);
    packed[i] = load_packed(logits, dtype, index * octet_size < size ? index : 0);
    if (index * octet_size < size) valid |= 0xFFU << (i * octet_size);
  }
  unsigned hits = 0;
#pragma unroll
  for (int i = 0; i < rounds; ++i) hits |= widen(packed[i], dtype).from(floor) << (i * octet_size);
  return hits & valid;
}

template <DType dtype>
__device__ inline unsigned candidates_of_plain(const void* logits, int size, GroupsToRead groups,
                                               float floor) {
  constexpr int per_round = GroupsToRead::per_round;
  if (groups.count <= per_round) return candidates_of_plain<dtype, 1>(logits, size, groups, floor);
  if (groups.count <= 2 * per_round)
    return candidates_of_plain<dtype, 2>(logits, size, groups, floor);
  return candidates_of_plain<dtype, GroupsToRead::most_rounds>(logits, size, groups, floor);
}

/// The same for any row, with the tokens that an edit may raise and without those that are masked.
__device__ inline unsigned candidates_of_any(const RowSource& row, GroupsToRead groups,
                                             float floor) {
  unsigned hits = 0;
#pragma unroll 1
  for (int i = 0; i < GroupsToRead::most_rounds && i * GroupsToRead::per_round < groups.count;
       ++i) {
    const int index = groups.octet(i);
    const unsigned marked = byte_of(row, row.slot.marked, index, 0);
    const unsigned allowed =
        byte_of(row, row.mask, index, 0xFF) & (row.rule.only_allowed ? marked : 0xFF);
    const unsigned high = read_unedited(row, index).from(floor) | (row.rule.may_raise ? marked : 0);
    hits |= (high & allowed) << (i * octet_size);
  }
  return hits;
}

__device__ inline float edited(const RowSource& row, Token token, float logit) {
  // The entry is read before its bit is known, so that the two loads overlap.
  const unsigned word = __ldcg(row.slot.marked + static_cast<unsigned>(token) / 32);
  const Edit edit = load_edit(row.slot, token);
  return (word >> (token & 31) & 1) != 0 ? row.rule.apply(logit, edit) : logit;
}

/// Lists the candidates of a warp's groups, as holes if they end below the floor. Returns this
/// lane's best.
template <class Candidates>
__device__ inline Key list_tokens(const void* logits, DType dtype, GroupsToRead groups, Key floor,
                                  const Candidates& candidates_of) {
  constexpr int at_once = GroupsToRead::most_rounds * GroupsToRead::per_round;
  Workspace& space = workspace();
  const RowSource& row = space.pass.scan.row;
  const bool has_edits = row.slot.marked != nullptr;
  Key best = no_key;
#pragma unroll 1
  for (; groups.count > 0; groups = {groups.groups + at_once, groups.count - at_once}) {
    unsigned hits = candidates_of(groups);
    const int found = __reduce_add_sync(all_lanes, __popc(hits));
    int place = __shfl_sync(all_lanes, add_from_first_lane(space.collected, found), 0);
    if (place + found > list_capacity) break;
#pragma unroll 1
    for (unsigned ballot; (ballot = __ballot_sync(all_lanes, hits != 0)) != 0; hits &= hits - 1) {
      if (hits != 0) {
        // The logit is read again, from L1, as registers cannot be indexed.
        const unsigned bit = lowest_bit(hits);
        const Token token = groups.octet(bit / octet_size) * octet_size + bit % octet_size;
        const float logit = fminf(read_unedited_logit(logits, dtype, token), FLT_MAX);
        Key key = make_key(has_edits ? edited(row, token, logit) : logit, token);
        key = key >= floor ? key : no_key;
        space.list[place + lanes_before(ballot)] = key;
        best = larger(best, key);
      }
      place += __popc(ballot);
    }
  }
  return best;
}

template <DType dtype>
__device__ inline Key list_plain_tokens(const RowSource& row, GroupsToRead groups, Key floor) {
  const void* const logits = row.logits;
  const int size = row.size;
  if (row.slot.marked != nullptr) {
#pragma unroll
    for (int round = 0; round < 2; ++round) {
      if (const int index = groups.octet(round); index * octet_size < size)
        prefetch_edits(row.slot, index);
    }
  }
  return list_tokens(logits, dtype, groups, floor, [&](GroupsToRead some) {
    return candidates_of_plain<dtype>(logits, size, some, value_of(floor));
  });
}

__device__ __noinline__ inline Key list_any_tokens(GroupsToRead groups, Key floor) {
  const RowSource& row = workspace().pass.scan.row;
  return list_tokens(row.logits, row.dtype, groups, floor, [&](GroupsToRead some) {
    return candidates_of_any(row, some, value_of(floor));
  });
}

/// The lead has called `prepare_sort`. `Workspace::collected` ends above the capacity if the
/// tokens do not fit. Unless `any_floor`, the floor takes in all the tokens of its value.
template <bool any_floor>
__device__ inline void run_gather(const std::uint32_t* maxima, Key floor) {
  Workspace& space = workspace();
  const ScanOrders& scan = space.pass.scan;
  const RowSource& row = scan.row;
  const bool plain = scan.gathers_plainly;
  const int warp = warp_index();
  const GroupsToRead groups{
      space.groups_to_read[warp],
      list_groups<any_floor>(maxima, row.size, floor, space.groups_to_read[warp])};
  __syncwarp();
  Key best = no_key;
  if (groups.count > groups_per_warp) {
    add_from_first_lane(space.collected, list_capacity + 1);
  } else if (!plain) {
    best = list_any_tokens(groups, floor);
  } else {
    best = row.dtype == DType::f32   ? list_plain_tokens<DType::f32>(row, groups, floor)
           : row.dtype == DType::f16 ? list_plain_tokens<DType::f16>(row, groups, floor)
                                     : list_plain_tokens<DType::bf16>(row, groups, floor);
  }
  sync_crew();
  if (const int count = space.collected; count <= few_capacity) {
    sort_few(space.list, space.list, count);
  } else {
    best = warp_max(best);
    if (const int again = warp_index(); lane() == 0) space.warp_best[again] = best;
  }
}

}  // namespace tombola::kernels::cuda
