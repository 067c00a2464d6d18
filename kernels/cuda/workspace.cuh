#pragma once

// A cluster of thread blocks works on one row. The last warp of the first block is the lead: it
// runs the stages. All other warps but the last of each block are the crew, who run the passes that
// the lead asks for. What they find goes to the first block's shared memory.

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
    return static_cast<std::size_t>(block_count(size)) * (8 + 4 + 4 * groups_per_block + 4);
  }

  static __device__ Summary at(std::byte* memory, int size) {
    auto* sums = reinterpret_cast<std::uint64_t*>(memory);
    auto* maxima = reinterpret_cast<std::uint32_t*>(sums + block_count(size));
    return {sums, maxima, maxima + block_count(size)};
  }
};

enum class PassKind : std::uint8_t {
  scan,           ///< Fills the summary.
  weigh_blocks,   ///< Finds the block at which the row's mass reaches the goal.
  estimate,       ///< Finds from the maxima a floor with enough tokens above it.
  collect,        ///< Lists the query's tokens.
  totals,
  histogram,      ///< Finds the bucket in which the query's amounts reach the goal.
  probabilities,
  finish,
};

/// What `PassKind::estimate` looks for.
struct Wanted {
  std::int32_t maxima = 0;
  bool of_blocks = false;
  float mass = 0;             ///< In units of the best token's weight, from below `Pass::floor`.
  float inverse_row_mass = 0;
};

struct Pass {
  PassKind kind;
  bool whole_cluster;  ///< Otherwise only the first block's crew takes part.
  bool over_list;      ///< Reads the list and not the row, and collects into `few`.
  bool stop_when_full;
  bool scan_edits;
  std::int32_t list_count;
  /// Only the groups in this range whose maxima reach the floor can hold tokens of the query.
  std::int32_t first_group;
  std::int32_t end_group;
  Key floor;
  Goal goal;
  Wanted wanted;
  Buckets buckets;
  Query query;
  RowSource row;
  float* probabilities;
};

/// Where a running sum reached its goal.
struct Found {
  std::uint64_t total;
  std::uint64_t before;
  std::int32_t index;  ///< Negative if it never did.
};

struct alignas(16) Workspace {
  RowOrders orders;
  Pass pass;
  Found found;
  std::int32_t collected;
  std::uint64_t warp_sums[2][crew_warps];
  union {
    uint4 scan_ring[crew_warps][scan_ring_words];
    struct {
      Key few[few_capacity];
      Key ranked[few_capacity];
      Key list[list_capacity];
      std::uint16_t groups_to_read[crew_warps][listing_rounds * warp_size];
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
  extern __shared__ __align__(16) std::byte shared_memory[];
  return *reinterpret_cast<Workspace*>(shared_memory);
}

// A GPU without clusters, or a launch without them, has clusters of one block.
#if __CUDA_ARCH__ >= 900
__device__ inline int cluster_size() { return static_cast<int>(__clusterSizeInBlocks()); }
__device__ inline int cluster_rank() { return static_cast<int>(__clusterRelativeBlockRank()); }

__device__ inline void sync_cluster() {
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}

__device__ inline Workspace& workspace_of(int rank) {
  if (cluster_size() == 1) return workspace();
  return *static_cast<Workspace*>(__cluster_map_shared_rank(&workspace(), rank));
}
#else
__device__ inline int cluster_size() { return 1; }
__device__ inline int cluster_rank() { return 0; }
__device__ inline void sync_cluster() {}
__device__ inline Workspace& workspace_of(int /*rank*/) { return workspace(); }
#endif

/// The lead and the crew reach these barriers from different code, which `__syncthreads` forbids.
__device__ inline void sync_block() {
  __syncwarp();
  asm volatile("barrier.sync 1, %0;" ::"n"(block_threads) : "memory");
}

__device__ inline void sync_crew() {
  __syncwarp();
  asm volatile("barrier.sync 2, %0;" ::"n"(crew_threads) : "memory");
}

/// A warp's place among those that run a pass.
struct CrewPlace {
  int warp;
  int warps;
  Workspace& home;  ///< The first block's.
  Summary summary;
};

}  // namespace tombola::kernels::cuda
