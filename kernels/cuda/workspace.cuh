#pragma once

// The shared memory through which the warps of a row work together.
//
// A CTA is a CUDA thread block; "block" alone always means 256 consecutive token ids. A cluster of
// CTAs works on one row, and all of its warps share the row's first scan. After that, the last warp
// of the first CTA is the leader warp, which runs the stages. The other warps, less the last of
// each CTA, are the worker warps, which run the passes that the leader asks for. What they find
// goes to the first CTA's shared memory.

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/scan/vec8.cuh"
#include "kernels/cuda/select/buckets.hpp"
#include "kernels/cuda/warp.cuh"
#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {

inline constexpr int worker_warps = 15;
inline constexpr int worker_threads = worker_warps * warp_size;
inline constexpr int cta_warps = worker_warps + 1;
inline constexpr int cta_threads = cta_warps * warp_size;

inline constexpr int groups_per_block = block_size / group_size;
inline constexpr int lanes_per_group = group_size / vec_size;

/// A worker looks at this many group maxima at once: all of its share at V = 128k.
inline constexpr int listing_rounds = 9;
inline constexpr int groups_per_listing = listing_rounds * worker_threads;

/// A list of at most this many keys is sorted, and the leader reads it without help.
inline constexpr int few_capacity = limits::max_top_logprobs;

/// The buckets of a histogram that the leader reads by itself, four to a lane.
inline constexpr int tally_buckets = 4 * warp_size;

static_assert(block_size == warp_size * vec_size);
static_assert(Buckets::most == 2 * worker_threads);

TOMBOLA_SHARED int block_count(int size) {
  return static_cast<int>(static_cast<unsigned>(size + block_size - 1) / block_size);
}

/// What the scan keeps of a row. Maxima are `ordered_bits`. Only a weighing scan fills in blocks.
struct Summary {
  std::uint64_t* block_sums;
  std::uint32_t* block_maxima;
  std::uint32_t* group_maxima;

  /// The scan fills in whole tiles.
  static constexpr TOMBOLA_SHARED int padded_blocks(int size) {
    return (size + tile_size - 1) / tile_size * (tile_size / block_size);
  }

  /// Groups are padded with maxima of 0, so that a listing needs no bounds check.
  static constexpr TOMBOLA_SHARED int padded_groups(int size) {
    return (padded_blocks(size) * groups_per_block + groups_per_listing - 1) / groups_per_listing *
           groups_per_listing;
  }

  static constexpr TOMBOLA_SHARED std::size_t bytes(int size) {
    return 4 * static_cast<std::size_t>(padded_groups(size) + 3 * padded_blocks(size));
  }

  static __device__ Summary at(std::byte* memory, int size) {
    auto* groups = reinterpret_cast<std::uint32_t*>(memory);
    auto* maxima = groups + padded_groups(size);
    return {reinterpret_cast<std::uint64_t*>(maxima + padded_blocks(size)), maxima, groups};
  }
};

enum class PassKind : std::uint8_t {
  first_scan,    ///< A scan by every warp, and then the row's fast path.
  scan,          ///< Fills the summary.
  gather,        ///< Lists the tokens from a floor up, and sorts them if they are few.
  narrow,        ///< Finds the listed token at which the goal is reached.
  sort_query,    ///< Sorts the query's listed tokens, which are few.
  weigh_blocks,  ///< Adds up the masses of the blocks.
  count_maxima,  ///< Tallies the maxima, for a floor.
  histogram,     ///< Finds the row's bucket in which the goal is reached.
  sample,        ///< These three are in split.cuh.
  split,
  weigh_split,
  collect,  ///< Lists the query's tokens.
  count,    ///< Counts the tokens from a floor up.
  totals,
  probabilities,
  survivor_mask,
  sum_blocks,  ///< These two are in race_blocks.cuh.
  race,
  finish,
};

/// Where a race finds the masses of the blocks.
enum class BlockMasses : std::uint8_t {
  of_scan,   ///< The row is uncut, and the scan has weighed it.
  of_list,   ///< The list has all of the query's tokens.
  of_split,  ///< A split has summed some of them, and listed the others.
  summed,    ///< `PassKind::sum_blocks` has summed them all.
};

struct Pass {
  ScanDescriptor scan;
  PassKind kind;
  bool whole_cluster;   ///< Otherwise only the first CTA's workers take part.
  BlockMasses masses;   ///< For `race`, whose random bits are the value of `goal`.
  bool over_list;       ///< For `totals`.
  std::int32_t serial;  ///< Of the passes of the whole cluster.
  std::int32_t list_count;
  /// Only the groups in this range whose maxima reach the floor can hold tokens of the query.
  std::int32_t first_group;
  std::int32_t end_group;
  bool breaks_ties;  ///< For `sample`: the logits have only the precision of bf16.
  float left_out;    ///< For `sample`: the mass outside the nucleus, in weights of the best token.
  Key floor;
  Goal goal;
  Buckets buckets;
  Query query;
  float* probabilities;
  std::int32_t* mask;
};

/// The histogram buckets round the end of a nucleus.
struct Bracket {
  std::int32_t inside;
  std::int32_t ended;
};

/// What the block sums and the list hold after `PassKind::split`.
struct RowSplit {
  KeyRange doubtful;
  Key best = no_key;
  float scale = 0;  ///< 0 if they hold something else.
};

/// The total weight of some survivors, as the last question about their entropy found it.
struct KnownWeight {
  KeyRange survivors;
  float scale = 0;  ///< 0 if there was no such question.
  std::uint64_t total = 0;
};

/// What the leader knows of its row.
struct RowState {
  Key scan_best;           ///< An upper bound, with the best value that the scan saw.
  Key best;                ///< As `open` returns it; `no_key` until it is known.
  Token token;             ///< If the fast path has drawn it, or else negative.
  float mass_scale;        ///< That of `row_mass`.
  std::uint64_t row_mass;  ///< 0 until it is known.
  Key list_floor;          ///< The list has every token from here up, and holes that are `no_key`.
  Key crowded_at;          ///< The tokens from here up are too many for the list.
  RowSplit split;
  KnownWeight weighed;
  bool first_list_failed;  ///< So the first `select` need not try again.
  bool list_is_sorted;     ///< Into `by_order`, by rank, and into `by_id`.
};

/// Where a running sum reached its goal.
struct Found {
  std::uint64_t total;
  std::uint64_t rest;  ///< Of the goal, from the start of that item.
  std::int32_t index;  ///< Negative if it never did.
};

/// Adds to a 64-bit sum by its two halves, because shared memory has no native 64-bit atomic add.
__device__ inline void add_in_halves(std::uint32_t& low, std::uint32_t& high,
                                     std::uint64_t amount) {
  const auto word = static_cast<unsigned>(amount);
  const unsigned carry = atomicAdd(&low, word) + word < word ? 1 : 0;
  atomicAdd(&high, static_cast<unsigned>(amount >> 32) + carry);
}

__device__ inline void add_in_halves(std::uint64_t& sum, std::uint64_t amount) {
  auto* const halves = reinterpret_cast<std::uint32_t*>(&sum);
  add_in_halves(halves[0], halves[1], amount);
}

template <int buckets>
struct alignas(16) Histogram {
  std::uint32_t low[buckets];
  std::uint32_t high[buckets];

  __device__ void add(int bucket, std::uint64_t amount) {
    add_in_halves(low[bucket], high[bucket], amount);
  }
};

/// What each warp of the cluster saw of the group maxima in a scan.
struct alignas(16) ScanReports {
  std::uint32_t best[largest_cluster * cta_warps];
  std::uint32_t best_group[largest_cluster * cta_warps];
  std::uint32_t lowest[largest_cluster * cta_warps];  ///< Bans aside.
};

struct Workspace {
  RowDescriptor descriptor;
  Pass pass;
  Summary summary;  ///< It follows the first CTA's workspace, unless it is too large.

  const DrawLaunch* launch;
  PassKind usual_pass;    ///< What the fast path asks of the workers next, on a long list.
  bool all_done;          ///< The launch's first fast path has left nothing to do.
  std::int32_t next_row;  ///< The next that falls to this cluster.
  std::int32_t row_count;
  RowState state;
  Found found;
  Key selected;
  Bracket bracket;
  std::int32_t collected;
  std::int32_t groups_listed;
  std::int32_t
      edited_listed;  ///< What `edit_tokens_of_cta` returned before the tiles of this scan.
  std::uint64_t warp_sums[cta_warps];
  std::uint64_t warp_raw_masses[worker_warps];  ///< If the scan `weighs_raw`.
  Key warp_best[worker_warps];
  ScanReports reports;
  Histogram<tally_buckets> tally;  ///< The leader clears it.
  /// Rank keys, padded with `no_key`.
  alignas(16) Key by_order[few_capacity];
  Key by_id[few_capacity];
  Key few[few_capacity];
  Key few_order_keys[few_capacity];
  Key list[list_capacity];
  union {
    std::uint16_t listed_groups[groups_per_listing];
    std::uint8_t bucket_of_listed[list_capacity];
    std::uint64_t raw_block_sums[most_raw_blocks];  ///< Until the fast path has added them up.
  };
  union {
    Totals warp_totals[largest_cluster * worker_warps];
    Histogram<Buckets::most> histogram;
    std::uint64_t running_masses[Buckets::most];  ///< They start anew after each 32.
  };
};

__device__ inline Workspace& workspace() {
  extern __shared__ __align__(alignof(Workspace)) std::byte shared_memory[];
  return *reinterpret_cast<Workspace*>(shared_memory);
}

/// Addresses the summary as shared memory, which is quicker. Only for one that is known to be
/// there.
__device__ inline std::byte* summary_memory() {
  return reinterpret_cast<std::byte*>(&workspace() + 1);
}

// A row of the grid is a cluster. A GPU without clusters has clusters of one CTA.
__device__ inline int cluster_index() { return static_cast<int>(blockIdx.y); }
__device__ inline int cluster_count() { return static_cast<int>(gridDim.y); }

#if __CUDA_ARCH__ >= 900
__device__ inline int cluster_size() { return static_cast<int>(gridDim.x); }
__device__ inline int cluster_rank() { return static_cast<int>(blockIdx.x); }

__device__ inline void arrive_unordered() { __cluster_barrier_arrive_relaxed(); }
__device__ inline void arrive_at_cluster() { __cluster_barrier_arrive(); }
__device__ inline void wait_for_cluster() { __cluster_barrier_wait(); }

/// The workspace of another CTA of the cluster.
__device__ inline Workspace& workspace_of(int rank) {
  return *static_cast<Workspace*>(__cluster_map_shared_rank(&workspace(), rank));
}
#else
__device__ inline int cluster_size() { return 1; }
__device__ inline int cluster_rank() { return 0; }
__device__ inline void arrive_unordered() {}
__device__ inline void arrive_at_cluster() {}
__device__ inline void wait_for_cluster() {}
__device__ inline Workspace& workspace_of(int /*rank*/) { return workspace(); }
#endif

__device__ inline void sync_cluster() {
  arrive_at_cluster();
  wait_for_cluster();
}

/// A bound on the keys of the tokens from `first` on, given their maximum's `ordered_bits`.
__device__ inline Key bound_of(std::uint32_t maximum, Token first) {
  return (Key{maximum} << 32) | ~static_cast<unsigned>(first);
}

// The leader and the workers reach these barriers from different code. PTX defines that only for
// `barrier.sync`, and not for `bar.sync`, which is what `__syncthreads` becomes. `__syncwarp` first
// joins a warp's lanes after a loop that they left at different times; until then each of its
// shuffles takes several times as long.

__device__ inline void sync_cta() {
  __syncwarp();
  __barrier_sync(0);
}

__device__ inline void sync_workers() {
  __syncwarp();
  __barrier_sync_count(1, worker_threads);
}

__device__ inline Workspace& home_workspace() {
  return cluster_rank() == 0 ? workspace() : workspace_of(0);
}

/// Has one lane of the leader write to shared memory, so that its other lanes see the write.
template <class Write>
__device__ inline void write_once(const Write& write) {
  __syncwarp();
  if (lane() == 0) write();
  __syncwarp();
}

/// This lane's four buckets of the tally.
__device__ inline uint4 four_of(const std::uint32_t* buckets) {
  return reinterpret_cast<const uint4*>(buckets)[lane()];
}

__device__ inline void clear_tally() {
  reinterpret_cast<uint4*>(workspace().tally.low)[lane()] = {};
  reinterpret_cast<uint4*>(workspace().tally.high)[lane()] = {};
}

/// A warp's place among those that run a pass.
struct WorkerPlace {
  int warp;
  int warps;
  Workspace& home;  ///< The first CTA's.
  Summary summary;
};

}  // namespace tombola::kernels::cuda
