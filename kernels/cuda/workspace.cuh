#pragma once

// A cluster of thread blocks works on one row. The last warp of the first block is the lead: it
// runs the stages. The last warp of every other block leaves early, and the rest are the crew, who
// run the passes that the lead asks for. What they find goes to the first block's shared memory.

#include "kernels/cuda/buckets.hpp"
#include "kernels/cuda/octet.cuh"
#include "kernels/cuda/warp.cuh"
#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {

inline constexpr int crew_warps = 15;
inline constexpr int crew_threads = crew_warps * warp_size;
inline constexpr int block_threads = crew_threads + warp_size;

/// The scan keeps the maximum of every group of ids, so later passes can skip most of the row.
inline constexpr int group_size = 32;
inline constexpr int groups_per_block = block_size / group_size;
inline constexpr int lanes_per_group = group_size / octet_size;

/// A warp looks at this many times 32 group maxima before it reads: all of its share at V = 128k.
inline constexpr int listing_rounds = 9;

/// Each warp has three blocks of f32 logits, or six of 16 bits, on their way while it scans.
inline constexpr int scan_ring_words = 3 * block_size * sizeof(float) / sizeof(uint4);

inline constexpr int list_capacity = 4096;
/// This many keys fit the lead's registers.
inline constexpr int few_capacity = limits::max_top_logprobs;

static_assert(block_size == warp_size * octet_size);
static_assert(Buckets::count == 2 * crew_threads);

TOMBOLA_SHARED int block_count(int size) { return (size + block_size - 1) / block_size; }

/// What the scan keeps of a row. Maxima are `ordered_bits`.
struct Summary {
  std::uint64_t* block_sums;
  std::uint32_t* block_maxima;
  std::uint32_t* group_maxima;

  static TOMBOLA_SHARED std::size_t bytes(int size) {
    const auto blocks = static_cast<std::size_t>(block_count(size) + 3) / 4 * 4;
    return blocks * (4 * groups_per_block + 4 + 8);
  }

  static __device__ Summary at(std::byte* memory, int size) {
    const int blocks = (block_count(size) + 3) / 4 * 4;
    auto* groups = reinterpret_cast<std::uint32_t*>(memory);
    auto* maxima = groups + blocks * groups_per_block;
    return {reinterpret_cast<std::uint64_t*>(maxima + blocks), maxima, groups};
  }
};

enum class PassKind : std::uint8_t {
  first_scan,    ///< A scan, and then the crew's part of the shortcut.
  scan,          ///< Fills the summary.
  gather,        ///< Lists the tokens from a floor up, and sorts them if they are few.
  weigh_blocks,  ///< Finds the block at which the row's mass reaches the goal.
  estimate,      ///< Finds from the maxima a floor with enough tokens above it.
  narrow,        ///< Finds the list's bucket in which the goal is reached, and sorts it if it can.
  histogram,     ///< Finds the row's bucket in which the goal is reached.
  sample,        ///< These three are in split.cuh.
  split,
  weigh_split,
  collect,  ///< Lists the query's tokens.
  totals,
  probabilities,
  finish,
};

/// What `PassKind::estimate` looks for.
struct Wanted {
  std::int32_t maxima = 0;
  float mass = 0;  ///< In units of the best token's weight, from below `Pass::floor`.
  float inverse_row_mass = 0;
};

struct alignas(32) Pass {
  PassKind kind;
  bool whole_cluster;   ///< Otherwise only the first block's crew takes part.
  bool over_list;       ///< For `totals`.
  bool whole_query;     ///< For `narrow`: the query's tokens are few, so sort them all.
  std::int32_t serial;  ///< Of the passes of the whole cluster.
  std::int32_t list_count;
  /// Only the groups in this range whose maxima reach the floor can hold tokens of the query.
  std::int32_t first_group;
  std::int32_t end_group;
  std::int32_t most_groups;  ///< For `gather`, which gives up at once on more.
  Key floor;
  Goal goal;
  Wanted wanted;
  Buckets buckets;
  Query query;
  ScanOrders scan;
  float* probabilities;
};

/// Buckets round the end of a nucleus.
struct Bracket {
  std::int32_t inside;
  std::int32_t ended;
};

/// What the block sums and the list hold after `PassKind::split`.
struct Split {
  KeyRange doubtful;
  Key best = no_key;
  float scale = 0;  ///< 0 if they hold something else.
};

/// What the lead knows of its row.
struct Knowledge {
  Key scan_best;
  std::uint64_t row_mass;  ///< At the scan's scale; 0 until it is known.
  Key list_floor;          ///< The list has every token from here up, and holes that are `no_key`.
  Key crowded_at;          ///< The tokens from here up are too many for the list.
  Split split;
  bool list_is_sorted;  ///< Into `by_order`, by rank, and into `by_id`.
};

/// Where a running sum reached its goal.
struct Found {
  std::uint64_t total;
  std::uint64_t before;
  std::int32_t index;  ///< Negative if it never did.
};

struct Workspace {
  RowOrders orders;
  Pass pass;
  std::byte* overflow_summary;  ///< If null, the summary follows the first block's workspace.

  std::int32_t next_chain;
  std::int32_t chain_count;
  Knowledge known;
  Found found;
  Bracket bracket;
  std::int32_t collected;
  std::int32_t groups_listed;
  std::uint64_t warp_sums[2][crew_warps];
  Key warp_best[largest_cluster * crew_warps];
  std::uint32_t warp_lowest[largest_cluster * crew_warps];  ///< Of the group maxima, bans aside.
  union {
    /// Asynchronous copies run at full speed only into whole lines.
    alignas(128) uint4 scan_ring[crew_warps][scan_ring_words];
    struct {
      /// Rank keys, padded with `no_key`.
      Key by_order[few_capacity];
      Key by_id[few_capacity];
      Key few[few_capacity];
      Key few_order_keys[few_capacity];
      Key list[list_capacity];
      std::uint16_t groups_to_read[crew_warps * listing_rounds * warp_size];
    };
  };
  union {
    Totals warp_totals[largest_cluster * crew_warps];
    /// The two halves of 64-bit sums, because shared memory has no native 64-bit atomic add.
    struct {
      std::uint32_t low[Buckets::count];
      std::uint32_t high[Buckets::count];
    } histogram;
  };
};

__device__ inline Workspace& workspace() {
  extern __shared__ __align__(alignof(Workspace)) std::byte shared_memory[];
  return *reinterpret_cast<Workspace*>(shared_memory);
}

// A GPU without clusters, or a launch without them, has clusters of one block.
#if __CUDA_ARCH__ >= 900
__device__ inline int cluster_size() { return static_cast<int>(__clusterSizeInBlocks()); }
__device__ inline int cluster_index() { return static_cast<int>(__clusterIdx().x); }
__device__ inline int cluster_count() { return static_cast<int>(__clusterGridDimInClusters().x); }
__device__ inline int cluster_rank() { return static_cast<int>(__clusterRelativeBlockRank()); }

__device__ inline void arrive_unordered() { __cluster_barrier_arrive_relaxed(); }
__device__ inline void arrive_at_cluster() { __cluster_barrier_arrive(); }
__device__ inline void wait_for_cluster() { __cluster_barrier_wait(); }

/// For another block than this one.
__device__ inline Workspace& workspace_of(int rank) {
  return *static_cast<Workspace*>(__cluster_map_shared_rank(&workspace(), rank));
}
#else
__device__ inline int cluster_size() { return 1; }
__device__ inline int cluster_index() { return static_cast<int>(blockIdx.x); }
__device__ inline int cluster_count() { return static_cast<int>(gridDim.x); }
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

/// The lead and the crew reach this barrier from different code, and often twice in a row. The load
/// keeps the two from being adjacent instructions.
__device__ inline void sync_block() {
  __barrier_sync(0);
  [[maybe_unused]] const std::int32_t unused =
      *static_cast<volatile std::int32_t*>(&workspace().chain_count);
}

__device__ inline void sync_crew() { __barrier_sync_count(1, crew_threads); }

__device__ inline Summary summary_in(Workspace& home) {
  std::byte* const overflow = workspace().overflow_summary;
  return Summary::at(overflow != nullptr ? overflow : reinterpret_cast<std::byte*>(&home + 1),
                     workspace().pass.scan.row.size);
}

/// A warp's place among those that run a pass.
struct CrewPlace {
  int warp;
  int warps;
  Workspace& home;  ///< The first block's.
  Summary summary;
};

}  // namespace tombola::kernels::cuda
