#pragma once

// The shared memory through which the warps of a row work together.
//
// A CTA is a CUDA thread block; "block" alone always means 256 consecutive token ids. A cluster of
// CTAs works on one row, and all of its warps share each read of the whole row. What they find goes
// to the shared memory of the first CTA, the home CTA, which does the rest. Its last warp is the
// leader, which runs the stages.

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/scan/vec8.cuh"
#include "kernels/cuda/select/buckets.hpp"
#include "kernels/cuda/team.cuh"
#include "tombola/limits.hpp"

namespace tombola::kernels::cuda {

inline constexpr int groups_per_block = block_size / group_size;
inline constexpr int lanes_per_group = group_size / vec_size;

/// A thread looks at this many group maxima at once: all of its share up to V = 153,600.
inline constexpr int listing_rounds = 10;

/// A warp stages its tile in these chunks.
inline constexpr int tile_chunks = tile_bytes / sizeof(uint4);

/// A list of at most this many keys is sorted, and the leader reads it without help.
inline constexpr int few_capacity = limits::max_top_logprobs;

/// The buckets of a histogram that the leader reads by itself, four to a lane.
inline constexpr int tally_buckets = 4 * warp_size;

static_assert(block_size == warp_size * vec_size);
static_assert(Buckets::most == 2 * worker_threads);

/// What the scan keeps of a row. Maxima are `ordered_bits`. Only a weighing scan fills in blocks.
struct Summary {
  std::uint64_t* block_sums;
  std::uint32_t* block_maxima;
  std::uint32_t* group_maxima;

  /// The scan fills in whole tiles.
  static constexpr TOMBOLA_SHARED int padded_blocks(int size) {
    const unsigned tiles = static_cast<unsigned>(size + most_tile_tokens - 1) / most_tile_tokens;
    return static_cast<int>(tiles) * (most_tile_tokens / block_size);
  }

  static constexpr TOMBOLA_SHARED int padded_groups(int size) {
    return padded_blocks(size) * groups_per_block;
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

/// The passes up to `count` read the row in tiles, with every warp of the cluster that
/// is free. The others leave out the last warp of each CTA.
enum class PassKind : std::uint8_t {
  first_scan,  ///< The scan of a new row, which its fast path follows.
  scan,        ///< Fills the summary anew.
  sample,      ///< Estimates where a large nucleus ends.
  split,       ///< Sums the blocks of a large cut, and finds the tokens near its end.
  spread,      ///< The totals of a query with that measure.
  entropy,     ///< The same.
  count,       ///< Counts the tokens from a floor up.
  histogram,   ///< Finds the row's bucket in which the goal is reached.
  collect,     ///< Lists the query's tokens.
  totals,
  probabilities,
  survivor_mask,
  sum_blocks,
  // The rest are for the home CTA alone.
  correct,       ///< Works the edits into the summary.
  gather,        ///< Lists the tokens from a floor up, and sorts them if they are few.
  list_split,    ///< Lists the tokens that a split has found.
  narrow,        ///< Finds the listed token at which the goal is reached.
  sort_query,    ///< Sorts the query's listed tokens, which are few.
  weigh_blocks,  ///< Adds up the masses of the blocks.
  count_maxima,  ///< Tallies the maxima, for a floor.
  draw,          ///< These two are in block_draw.cuh.
  race,
  finish,
};

/// Where the masses of the blocks are found.
enum class BlockMasses : std::uint8_t {
  of_scan,   ///< The row is uncut, and the scan has weighed it.
  of_list,   ///< The list has all of the query's tokens.
  of_split,  ///< A split has summed some of them, and listed the others.
  summed,    ///< `PassKind::sum_blocks` has summed them all.
};

struct Pass {
  ScanDescriptor scan;
  PassKind kind;
  bool whole_cluster;   ///< Otherwise only the home CTA takes part.
  bool leader_waits;    ///< So the home CTA has one warp fewer.
  BlockMasses masses;   ///< For `draw`, and for `race`, whose random bits are the value of `goal`.
  bool over_list;       ///< For `totals`.
  bool clips_top;       ///< Some logits may lie above the query's survivors, or be infinite.
  bool breaks_ties;     ///< For `sample`: the logits have only the precision of bf16.
  std::int32_t serial;  ///< Of the passes of the whole cluster.
  std::int32_t list_count;
  std::int32_t found_by_cta;  ///< In `split` and `collect`, each CTA counts here from 0.
  /// Only the groups in this range whose maxima reach the floor can hold tokens of the query.
  std::int32_t first_group;
  std::int32_t end_group;
  float left_out;  ///< For `sample`: the mass outside the nucleus, in weights of the best token.
  Key floor;
  Goal goal;
  KeyRange
      extent;  ///< For `narrow`, where the goal is likely to be; for `split`, the keys in doubt.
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
  Key first = no_key;      ///< The first survivor, or `nan_key` if that is the row's best.
  std::uint64_t sure = 0;  ///< The total of the sums.
  float scale = 0;         ///< 0 if they hold something else.

  /// Whether they add up to the query's survivors. `best` is the row's.
  __device__ bool serves(const Query& query, Key best) const {
    const KeyRange kept = query.survivors;
    return scale == query.weigher.scale && first == (kept.first >= best ? nan_key : kept.first) &&
           doubtful.contains(kept.last);
  }
};

/// The total weight of some survivors, as the last question about their entropy found it.
struct KnownWeight {
  KeyRange survivors;
  float scale = 0;  ///< 0 if there was no such question.
  std::uint64_t total = 0;
};

/// The end of a nucleus that the fast path found without a list of all its tokens.
struct KnownCut {
  std::uint64_t goal = 0;
  Key last = no_key;
  float scale = 0;  ///< 0 if there is none.
};

/// What the leader knows of its row.
struct alignas(16) RowState {
  Key scan_best = no_key;      ///< An upper bound, with the best value that the scan saw.
  Key best = no_key;           ///< As `open` returns it; `no_key` until it is known.
  Token token = -1;            ///< If the fast path has drawn it.
  float mass_scale = 0;        ///< That of `row_mass`.
  std::uint64_t row_mass = 0;  ///< 0 until it is known.
  /// The list has every token from here up, and holes that are `no_key`.
  Key list_floor = nan_key;
  Key crowded_at = no_key;  ///< The tokens from here up are too many for the list.
  RowSplit split;
  KnownWeight weighed;
  KnownCut cut;
  bool has_scan_sums = true;       ///< No pass has overwritten the sums of the blocks.
  bool first_list_failed = false;  ///< So the first `select` need not try again.
  bool list_is_sorted = false;     ///< Into `by_order`, by rank, and into `by_id`.
};

/// What the fast path has found out about top-n-sigma or typical-p, before it makes its list.
struct CutFacts {
  Key floor;           ///< The list must reach down to here. For top-n-sigma that is the cut.
  std::uint64_t goal;  ///< The mass that typical-p keeps.
  float centre;
  bool needs_best;  ///< The other tokens fall short of that mass.
};

/// What the stages have left of a sorted list.
struct SortedCut {
  KeyRange survivors;
  Weigher weigher;
};

/// The answer to a `select`, or the result of a draw.
struct Selected {
  Key key;              ///< `no_key` if the goal was not reached.
  std::uint64_t total;  ///< Set in that case, if the query measures weight.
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
  // Most amounts are small, and atomics are what bounds a histogram.
  if (const unsigned rest = static_cast<unsigned>(amount >> 32) + carry; rest != 0)
    atomicAdd(&high, rest);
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

/// What lies between a pass and its result. A split borrows all of it, as `listed_tokens`.
struct PassScratch {
  union {
    std::uint16_t listed_groups[listing_rounds * cta_threads];
    std::uint8_t bucket_of_listed[list_capacity];
    std::uint64_t raw_block_sums[most_raw_blocks];  ///< Until the fast path has added them up.
  };
  union {
    Totals warp_totals[largest_cluster * cta_warps];
    Histogram<Buckets::most> histogram;
  };
};

struct Workspace : PassScratch {
  RowDescriptor descriptor;
  Pass pass;
  /// The home CTA sends a pass here, since this CTA may still be reading the one before.
  Pass next_pass;
  Summary summary;               ///< It follows the home CTA's workspace, unless it is too large.
  std::uint64_t* home_raw_sums;  ///< The home CTA's `raw_block_sums`.

  DrawLaunch launch;  ///< Functions out of line would read the kernel's argument from far memory.
  std::int32_t next_row;  ///< The next that falls to this cluster.
  std::int32_t row_count;
  std::int32_t last_serial;    ///< Of the last pass that this CTA has had from the home CTA.
  std::uint64_t drafted_bits;  ///< The random bits of a position that is drawn unprepared.
  bool goes_on;                ///< The leader has taken another row.
  bool has_cut;                ///< The stages have run on the sorted list and left `cut`.
  bool is_complete;            ///< The result needs nothing more, even if the row wants logprobs.
  alignas(8) DrawResult result;
  RowState state;
  CutFacts first_cut;
  SortedCut cut;
  Found found;
  Key reaching_key;
  Selected selected;
  Bracket bracket;
  Key sorted_floor;  ///< In the fast path, `by_order` has every token from here up.
  std::int32_t collected;
  std::int32_t groups_listed;
  std::int32_t blocks_listed;
  std::uint64_t warp_sums[largest_cluster * cta_warps];
  std::uint64_t warp_raw_masses[cta_warps];  ///< If the fast path `weighs_raw`.
  Key warp_best[cta_warps];
  ScanReports reports;
  std::uint32_t unedited_top;      ///< Their best, for the CTAs that help with the edits.
  std::uint32_t top_is_stale;      ///< Not 0 if an edit may have changed that, or its place.
  Histogram<tally_buckets> tally;  ///< The leader clears it.
  /// A bit for each block that is to be read again for its edits. The leader clears them.
  alignas(16) std::uint32_t stale_blocks[limits::max_vocabulary / block_size / 32];
  /// Rank keys, padded with `no_key`.
  alignas(16) Key by_order[few_capacity];
  Key by_id[few_capacity];
  Key few[few_capacity];
  Key few_order_keys[few_capacity];
  union {
    Key list[list_capacity];
    /// The warps' tiles, and then a chunk for each that holds the end of an unaligned tile. So a
    /// pass over tiles ends the list. A copy to a less aligned place asks L2 for sectors twice.
    alignas(128) uint4 staged[cta_warps * (tile_chunks + 1)];
    float edited_logits[most_listed_edits];
  };

  __device__ std::uint32_t* listed_tokens() {
    static_assert(sizeof(PassScratch) >= list_capacity * sizeof(std::uint32_t));
    return reinterpret_cast<std::uint32_t*>(static_cast<PassScratch*>(this));
  }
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

/// The workspace of another CTA of the cluster.
__device__ inline Workspace& workspace_of([[maybe_unused]] int rank) {
#if __CUDA_ARCH__ >= 900
  return *static_cast<Workspace*>(__cluster_map_shared_rank(&workspace(), rank));
#else
  return workspace();
#endif
}

/// A bound on the keys of the tokens from `first` on, given their maximum's `ordered_bits`.
__device__ inline Key bound_of(std::uint32_t maximum, Token first) {
  return (Key{maximum} << 32) | ~static_cast<unsigned>(first);
}

__device__ inline Workspace& home_workspace() {
  return cluster_rank() == 0 ? workspace() : workspace_of(0);
}

__device__ inline Summary shared_summary() {
  return Summary::at(summary_memory(), workspace().pass.scan.row.size);
}

/// `read_logit` for the row of the pass, out of line.
__device__ __noinline__ inline float read_logit_apart(Token token) {
  return read_logit(workspace().pass.scan.row, token);
}

/// This lane's four buckets of the tally.
__device__ inline uint4 four_of(const std::uint32_t* buckets) {
  return reinterpret_cast<const uint4*>(buckets)[lane()];
}

__device__ inline void clear_tally() {
  reinterpret_cast<uint4*>(workspace().tally.low)[lane()] = {};
  reinterpret_cast<uint4*>(workspace().tally.high)[lane()] = {};
}

/// A warp's place among those that run a pass without the last warp of each CTA.
struct WorkerPlace {
  int warp;
  int warps;
  Workspace& home;  ///< The home CTA's.
  Summary summary;
};

}  // namespace tombola::kernels::cuda
