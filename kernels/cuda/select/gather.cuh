#pragma once

// The pass that makes the list of candidates. Nearly every row runs it, so it does as little as it
// can: after the scan, a row's time is its number of instructions in sequence.

#include "kernels/cuda/select/sort.cuh"

namespace tombola::kernels::cuda {

/// Empties the list. The leader calls it before a gather.
__device__ inline void prepare_gather() {
  prepare_sort();
  if (lane() == 0) workspace().groups_listed = 0;
}

/// What a group's mask and edits mean for its tokens.
class GroupBits {
 public:
  /// Unless `is_wanted`, it lets no token in.
  __device__ GroupBits(const RowSource& row, int group, bool is_wanted) {
    if (is_wanted) existing_ = low_bits(row.size - group * group_size);
    if (existing_ != 0 && row.slot.marked != nullptr) marked_ = __ldcg(row.slot.marked + group);
    if (existing_ != 0 && row.mask != nullptr) allowed_ = mask_word(row, group);
  }

  /// Lists the tokens of a `share` that reach the floor, or that an edit may raise to it, unless
  /// they are banned. A listed candidate is a token, and above its 32 bits whether it has an edit.
  __device__ void list(const RowSource& row, int group, unsigned reaching,
                       unsigned share = ~0U) const {
    reaching |= row.rule.may_raise ? marked_ : 0;
    reaching &= share & existing_ & allowed_ & (row.rule.only_allowed ? marked_ : ~0U);
    append<list_capacity>(reaching, workspace().collected, [&](int index, int bit) {
      workspace().list[index] = Key{marked_ >> bit & 1} << 32 | (group * group_size + bit);
    });
  }

 private:
  unsigned existing_ = 0;
  unsigned marked_ = 0;
  unsigned allowed_ = ~0U;
};

/// Lists the candidates of the listed groups. A warp reads a group with a logit to a lane, which
/// suits any alignment, and is quickest for a few groups.
template <class Team>
__device__ inline void list_by_lanes(int groups, float floor) {
  constexpr int at_once = 8;
  const RowSource& row = workspace().pass.scan.row;
#pragma unroll 1
  for (int first = warp_index(); first < groups; first += at_once * Team::warps) {
    // Each lane speaks for a quarter of one of the warp's groups.
    const int place = first + lane() % at_once * Team::warps;
    const int group = workspace().listed_groups[min(place, groups - 1)];
    Token tokens[at_once];
    float logits[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      tokens[i] = min(__shfl_sync(all_lanes, group, i) * group_size + lane(), row.size - 1);
    }
    const GroupBits bits(row, group, place < groups);
    read_unedited_logits(row, tokens, logits);
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const unsigned reaching = __ballot_sync(all_lanes, logits[i] >= floor);
      if (lane() % at_once == i) hits = reaching;
    }
    bits.list(row, group, hits, 0xFFU << lane() / at_once * 8);
  }
}

/// The same with a vector to a lane, for many groups of a row that is whole, aligned vectors.
template <class Team, DType dtype>
__device__ inline void list_by_vectors(int groups, float floor) {
  const RowSource& row = workspace().pass.scan.row;
  constexpr bool wide = dtype == DType::f32;
  constexpr int chunks_per_group = wide ? 2 * lanes_per_group : lanes_per_group;
  const auto* const chunks = static_cast<const uint4*>(row.logits);
  const int last_chunk = row.size / (group_size / chunks_per_group) - 1;
  const int part = lane() % lanes_per_group;
#pragma unroll 1
  for (int first = warp_index() * warp_size; first < groups; first += Team::threads) {
    // Four lanes read four groups together, and each speaks for one of them.
    const int group = workspace().listed_groups[min(first + lane(), groups - 1)];
    PackedVec8 packed[lanes_per_group]{};
#pragma unroll
    for (int i = 0; i < lanes_per_group; ++i) {
      const int start = __shfl_sync(all_lanes, group, i, lanes_per_group) * chunks_per_group + part;
      packed[i].first = load_streaming(chunks + min(start, last_chunk));
      // So that each load reads whole sectors, a lane's two halves of f32 lie apart.
      if (wide)
        packed[i].second = load_streaming(chunks + min(start + lanes_per_group, last_chunk));
    }
    const GroupBits bits(row, group, first + lane() < groups);
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < lanes_per_group; ++i)
      hits |= widen(packed[i], dtype).from(floor) << i * vec_size;
    // Transposes those bytes among the four lanes.
    hits = __byte_perm(hits, __shfl_xor_sync(all_lanes, hits, 1), part % 2 == 0 ? 0x6240 : 0x3715);
    hits = __byte_perm(hits, __shfl_xor_sync(all_lanes, hits, 2), part < 2 ? 0x5410 : 0x3276);
    if (wide) {
      // Puts the low half of each byte before all the high halves.
      const unsigned swapped = (hits ^ hits >> 4) & 0x00F000F0;
      hits = __byte_perm(hits ^ swapped ^ swapped << 4, 0, 0x3120);
    }
    bits.list(row, group, hits);
  }
}

/// Some of a team's threads, and their share of the candidates.
struct CandidateShare {
  int first;  ///< This thread's first index.
  int step;
  int count;
  Key* keys;  ///< Their part of the list.
};

/// Makes the keys of many candidates, or holes where they end up below the floor. Each warp leaves
/// its best in `Workspace::warp_best`.
template <class TokenAt>
__device__ inline void key_many(CandidateShare share, Key floor, const TokenAt& token_at) {
  constexpr int at_once = 4;
  const RowSource& row = workspace().pass.scan.row;
  const bool has_edits = row.slot.marked != nullptr;
  Key best = no_key;
  const auto keep = [&](int index, Key key) {
    share.keys[index] = key = key >= floor ? key : no_key;
    best = larger(best, key);
  };
#pragma unroll 1
  for (int first = share.first; first < share.count;
       first += (has_edits ? 1 : at_once) * share.step) {
    if (has_edits) {
      const Token token = token_at(first);
      keep(first, make_key(read_logit_apart(token), token));
      continue;
    }
    Token tokens[at_once];
    float logits[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const int index = first + i * share.step;
      tokens[i] = token_at(index < share.count ? index : first);
    }
    read_unedited_logits(row, tokens, logits);
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const int index = first + i * share.step;
      if (index < share.count) keep(index, make_key(fminf(logits[i], FLT_MAX), tokens[i]));
    }
  }
  best = warp_max(best);
  if (const int warp = warp_index(); lane() == 0) workspace().warp_best[warp] = best;
}

/// The best of the keys that a team's warps have left.
template <class Team>
__device__ inline Key best_of_warps() {
  return warp_max(lane() < Team::warps ? workspace().warp_best[lane()] : no_key);
}

/// Lists the tokens from `floor` up and sorts them, if they are few, and returns their number. The
/// leader has called `prepare_gather`. A barrier must follow, or else `gather_many`.
template <class Team>
__device__ inline int gather_few(const std::uint32_t* maxima, Key floor) {
  Workspace& space = workspace();
  const RowSource& row = space.pass.scan.row;
  const int thread = static_cast<int>(threadIdx.x);
  int base = 0;
#pragma unroll 1
  do {
    list_groups<Team>(maxima, base, floor, ~0U);
    base += groups_per_listing<Team>;
  } while (base * group_size < row.size);
  Team::sync();
  const int groups = space.groups_listed;
  if (groups > few_capacity) return groups;
  list_by_lanes<Team>(groups, value_of(floor));
  Team::sync();
  const int count = space.collected;
  if (count > few_capacity) return count;
  Key key = no_key;
  if (thread < count) {
    const Key candidate = space.list[thread];
    const auto token = static_cast<Token>(candidate);
    float logit[1];
    read_unedited_logits(row, {token}, logit);
    logit[0] = fminf(logit[0], FLT_MAX);
    if (candidate >> 32 != 0) logit[0] = row.rule.apply(logit[0], row.slot.at(token));
    key = make_key(logit[0], token);
  }
  if (thread < few_capacity) space.list[thread] = key >= floor ? key : no_key;
  Team::sync();
  sort_few<Team>(space.list, space.list, count);
  return count;
}

/// Goes on from a `gather_few` that found more than a few. Returns the length of the list, which is
/// above its capacity if the tokens do not fit. A barrier must follow.
template <class Team>
__device__ inline int gather_many(Key floor) {
  Workspace& space = workspace();
  const RowSource& row = space.pass.scan.row;
  const int groups = space.groups_listed;
  // A row that is longer than the list hardly ever fits once nearly all of its groups are in.
  if (groups > list_capacity ||
      (row.size > list_capacity && groups * (group_size + 4) > row.size)) {
    return list_capacity + 1;
  }
  if (groups > few_capacity) {
    if (is_aligned(row.logits) && row.size % vec_size == 0) {
      with_dtype(row.dtype,
                 [&]<DType dtype>() { list_by_vectors<Team, dtype>(groups, value_of(floor)); });
    } else {
      list_by_lanes<Team>(groups, value_of(floor));
    }
    Team::sync();
  }
  const int count = space.collected;
  if (count > list_capacity) return count;
  key_many({static_cast<int>(threadIdx.x), Team::threads, count, space.list}, floor,
           [&](int index) { return static_cast<Token>(space.list[index]); });
  return count;
}

/// Records the new list. One thread calls it after a pass that found `count` tokens.
__device__ inline void note_list(Key floor, int count, bool is_sorted) {
  RowState& state = workspace().state;
  workspace().pass.list_count = count;
  state.list_floor = count <= list_capacity ? floor : nan_key;
  state.list_is_sorted = is_sorted;
  state.split.scale = 0;
  if (count > list_capacity) state.crowded_at = floor;
}

/// Records that a pass has overwritten the list.
__device__ inline void note_no_list() {
  RowState& state = workspace().state;
  state.list_floor = nan_key;
  state.list_is_sorted = false;
  state.split.scale = 0;
}

}  // namespace tombola::kernels::cuda
