#pragma once

// The pass that makes the list of candidates. Nearly every row runs it, so it does as little as it
// can: after the scan, a row's time is its number of instructions in sequence.

#include "kernels/cuda/select/sort.cuh"

namespace tombola::kernels::cuda {

/// The workers read this many groups in a round, a vector to a thread, and a few rounds at once.
inline constexpr int groups_per_round = worker_threads / lanes_per_group;
inline constexpr int most_rounds = 4;

/// Empties the list. The leader calls it before a gather.
__device__ inline void prepare_gather() {
  prepare_sort(workspace().list);
  if (lane() == 0) workspace().groups_listed = 0;
}

/// A thread's places among the listed vectors: one in each round.
struct Places {
  unsigned first;
  unsigned end;

  /// Past the row's end if the thread has none in that round.
  __device__ int vec(int round) const {
    const unsigned place = first + round * worker_threads;
    return static_cast<int>(place < end ? listed_vec(place) : limits::max_vocabulary / vec_size);
  }
};

/// A byte for each round, with a bit for each logit that reaches the floor before its edit.
template <DType dtype, int rounds>
__device__ inline unsigned reaching_in_vectors(const RowSource& row, Places places, float floor) {
  const void* const logits = row.logits;
  const int size = row.size;
  PackedVec8 packed[rounds];
  unsigned valid = 0;
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    // An idle thread reads the row's start, which costs less than a branch.
    const int index = places.vec(i);
    const bool reads = index * vec_size < size;
    packed[i] = load_packed(logits, dtype, reads ? index : 0);
    if (reads) valid |= 0xFFU << (i * vec_size);
    if (rounds == 1 && reads && row.slot.marked != nullptr) prefetch_edits(row.slot, index);
  }
  unsigned hits = 0;
#pragma unroll
  for (int i = 0; i < rounds; ++i) hits |= widen(packed[i], dtype).from(floor) << (i * vec_size);
  return hits & valid;
}

/// The same for a row that is not whole, aligned vectors.
__device__ __noinline__ inline unsigned reaching_in_ragged(Places places, float floor) {
  const RowSource& row = workspace().pass.scan.row;
  for (int i = 1; i < most_rounds; ++i) prefetch_vec(row, places.vec(i));
  unsigned hits = 0;
#pragma unroll 1
  for (int i = 0; i < most_rounds && places.first + i * worker_threads < places.end; ++i) {
    const PackedVec8 packed = load_ragged(row.logits, row.dtype, places.vec(i), row.size);
    hits |= widen(packed, row.dtype).from(floor) << (i * vec_size);
  }
  return hits;
}

/// Those tokens, with the ones that an edit may raise and without the ones that are masked.
template <int rounds>
__device__ inline unsigned candidates(const ScanDescriptor& scan, Places places, float floor) {
  const RowSource& row = scan.row;
  Vec8Bits bits[rounds];
  if (row.mask != nullptr || row.rule.only_allowed || row.rule.may_raise) {
#pragma unroll
    for (int i = 0; i < rounds; ++i) bits[i] = Vec8Bits::of(row, places.vec(i));
  }
  unsigned hits = 0;
  if (!scan.in_vectors) {
    hits = reaching_in_ragged(places, floor);
  } else if (row.dtype == DType::f32) {
    hits = reaching_in_vectors<DType::f32, rounds>(row, places, floor);
  } else if (row.dtype == DType::f16) {
    hits = reaching_in_vectors<DType::f16, rounds>(row, places, floor);
  } else {
    hits = reaching_in_vectors<DType::bf16, rounds>(row, places, floor);
  }
  unsigned allowed = 0;
  unsigned marked = 0;
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    allowed |= bits[i].allowed << (i * vec_size);
    marked |= bits[i].marked << (i * vec_size);
  }
  if (row.rule.may_raise) hits |= marked;
  return hits & allowed & (row.rule.only_allowed ? marked : ~0U);
}

/// Lists the candidates of the listed groups, each as a thread's first place and its bit.
__device__ inline void list_candidates(int groups, float floor) {
  Workspace& space = workspace();
  const ScanDescriptor& scan = space.pass.scan;
  Places places{threadIdx.x, static_cast<unsigned>(groups) * lanes_per_group};
  const auto add = [&](unsigned hits) {
    append<list_capacity>(hits, space.collected,
                          [&](int place, int bit) { space.list[place] = places.first * 32 + bit; });
  };
  if (groups <= groups_per_round) {
    if (places.first < places.end) add(candidates<1>(scan, places, floor));
    return;
  }
#pragma unroll 1
  for (; places.first < places.end; places.first += most_rounds * worker_threads) {
    add(candidates<most_rounds>(scan, places, floor));
  }
}

__device__ inline Token token_of_candidate(unsigned candidate) {
  const unsigned round = candidate % 32 / vec_size;
  return static_cast<Token>(listed_vec(candidate / 32 + round * worker_threads) * vec_size +
                            candidate % vec_size);
}

/// Turns `share` of a thread's candidates into keys, or into holes if they end below the floor.
/// Returns the best. The logits are read again, since registers cannot be indexed.
template <int share>
__device__ inline Key key_candidates(int first, int count, Key floor) {
  Key* const list = workspace().list;
  const RowSource& row = workspace().pass.scan.row;
  Token tokens[share];
  float logits[share];
#pragma unroll
  for (int i = 0; i < share; ++i) {
    const int index = first + i * worker_threads;
    tokens[i] = token_of_candidate(static_cast<unsigned>(list[index < count ? index : first]));
  }
  read_unedited_logits(row, tokens, logits);
  Key best = no_key;
#pragma unroll
  for (int i = 0; i < share; ++i) {
    float logit = fminf(logits[i], FLT_MAX);
    if (share == 1 && row.slot.marked != nullptr) logit = edited(row, tokens[i], logit);
    const Key key = make_key(logit, tokens[i]) >= floor ? make_key(logit, tokens[i]) : no_key;
    if (first + i * worker_threads < count) list[first + i * worker_threads] = key;
    best = larger(best, key);
  }
  return best;
}

/// Lists the tokens from `floor` up. The leader has called `prepare_gather`. Returns
/// `Workspace::collected`, which is above the capacity if the tokens do not fit. Unless
/// `any_floor`, the floor takes in all the tokens of its value.
template <bool any_floor>
__device__ inline int run_gather(const std::uint32_t* maxima, Key floor) {
  Workspace& space = workspace();
  const int thread = static_cast<int>(threadIdx.x);
  const int size = space.pass.scan.row.size;
  int base = 0;
#pragma unroll 1
  do {
    list_groups<any_floor>(maxima, base, floor, ~0U);
    base += groups_per_listing;
  } while (base * group_size < size);
  sync_workers();
  // A row that is longer than the list hardly ever fits once nearly all of its groups are in.
  const int groups = space.groups_listed;
  if (groups > list_capacity || (size > list_capacity && groups * (group_size + 4) > size)) {
    if (thread == 0) space.collected = list_capacity + 1;
    return list_capacity + 1;
  }
  list_candidates(groups, value_of(floor));
  sync_workers();
  const int count = space.collected;
  if (count <= few_capacity) {
    if (thread < count) key_candidates<1>(thread, count, floor);
    sync_workers();
    sort_few(space.list, space.list, count);
  } else if (count <= list_capacity) {
    const bool has_edits = space.pass.scan.row.slot.marked != nullptr;
    Key best = no_key;
#pragma unroll 1
    for (int first = thread; first < count; first += (has_edits ? 1 : 3) * worker_threads) {
      best = larger(best, has_edits ? key_candidates<1>(first, count, floor)
                                    : key_candidates<3>(first, count, floor));
    }
    best = warp_max(best);
    if (const int warp = warp_index(); lane() == 0) space.warp_best[warp] = best;
  }
  return count;
}

}  // namespace tombola::kernels::cuda
