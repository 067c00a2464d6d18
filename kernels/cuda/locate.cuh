#pragma once

// The passes, and ends of passes, in which the first block's crew walks a running sum.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

struct CrewSum {
  std::uint64_t before;  ///< Over the threads before this one.
  std::uint64_t total;
};

/// A pass that calls this twice gives each call its own `buffer`, 0 or 1.
__device__ inline CrewSum crew_sum(std::uint64_t mine, int buffer = 0) {
  std::uint64_t* const sums = workspace().warp_sums[buffer];
  const int warp = warp_index();
  const std::uint64_t running = warp_running_sum(mine);
  if (lane() == warp_size - 1) sums[warp] = running;
  sync_crew();
  const std::uint64_t sum = lane() < crew_warps ? sums[lane()] : 0;
  return {warp_sum(lane() < warp ? sum : 0) + running - mine, warp_sum(sum)};
}

/// Finds the item at which the amounts reach the goal. Each thread has two consecutive items.
__device__ inline void locate(ulonglong2 amounts, Goal goal) {
  const CrewSum sum = crew_sum(amounts.x + amounts.y);
  const std::uint64_t wanted = goal.amount(sum.total);
  const int first = 2 * static_cast<int>(threadIdx.x);
  const std::uint64_t middle = sum.before + amounts.x;
  Found& found = workspace().found;
  if (threadIdx.x == 0 && sum.total < wanted) found = {sum.total, sum.total, -1};
  if (wanted <= sum.before || wanted > middle + amounts.y) return;
  found =
      wanted <= middle ? Found{sum.total, sum.before, first} : Found{sum.total, middle, first + 1};
}

__device__ inline std::uint64_t block_mass(const Summary& summary, const Weigher& weigher,
                                           int block) {
  const float maximum = from_ordered_bits(summary.block_maxima[block]);
  return scaled_block_sum(summary.block_sums[block], weigher.weight(maximum));
}

/// More than one only for the largest vocabularies.
__device__ inline int blocks_per_item(int size) {
  return (block_count(size) + Buckets::count - 1) / Buckets::count;
}

/// `Found::index` counts runs of `blocks_per_item` blocks.
__device__ inline void run_weigh_blocks(const Summary& summary, int size, const Weigher weigher,
                                        Goal goal) {
  const int blocks = block_count(size);
  const int run = blocks_per_item(size);
  ulonglong2 masses{0, 0};
#pragma unroll 1
  for (int i = 0, first = 2 * static_cast<int>(threadIdx.x) * run; i < run && first < blocks; ++i) {
    const std::uint64_t left = block_mass(summary, weigher, smaller(first + i, blocks - 1));
    const std::uint64_t right = block_mass(summary, weigher, smaller(first + run + i, blocks - 1));
    masses.x += first + i < blocks ? left : 0;
    masses.y += first + run + i < blocks ? right : 0;
  }
  locate(masses, goal);
}

__device__ inline void clear_histogram() {
  auto& histogram = workspace().histogram;
  reinterpret_cast<uint2*>(histogram.low)[threadIdx.x] = {0, 0};
  reinterpret_cast<uint2*>(histogram.high)[threadIdx.x] = {0, 0};
  sync_crew();
}

__device__ inline void add_to_histogram(int bucket, std::uint64_t amount) {
  auto& histogram = workspace().histogram;
  const auto low = static_cast<unsigned>(amount);
  const unsigned carry = atomicAdd(&histogram.low[bucket], low) + low < low ? 1 : 0;
  if (const unsigned high = static_cast<unsigned>(amount >> 32) + carry; high != 0) {
    atomicAdd(&histogram.high[bucket], high);
  }
}

/// This thread's two buckets, once every block that took part has filled its own histogram.
__device__ inline ulonglong2 merged_histogram(const Pass& pass) {
  const auto amounts_in = [](const Workspace& space) {
    const uint2 low = reinterpret_cast<const uint2*>(space.histogram.low)[threadIdx.x];
    const uint2 high = reinterpret_cast<const uint2*>(space.histogram.high)[threadIdx.x];
    return ulonglong2{(std::uint64_t{high.x} << 32) | low.x, (std::uint64_t{high.y} << 32) | low.y};
  };
  ulonglong2 mine = amounts_in(workspace());
  if (pass.whole_cluster) {
#pragma unroll 5
    for (int rank = 1; rank < cluster_size(); ++rank) {
      const ulonglong2 theirs = amounts_in(workspace_of(rank));
      mine = {mine.x + theirs.x, mine.y + theirs.y};
    }
  }
  return mine;
}

/// Finds the first bucket by which the maxima are as many, and promise as much mass, as is wanted.
/// `Found::total` is their number. This only steers a search whose result is checked, so its
/// arithmetic may be rough.
__device__ inline void run_estimate(const CrewPlace& place, const Pass& pass) {
  constexpr float mass_units = 0x1p30F;
  const Wanted wanted = pass.wanted;
  const Buckets buckets = pass.buckets;
  const Weigher weigher = pass.query.weigher;
  const int count = block_count(pass.scan.row.size) * groups_per_block;
  const Key floor = pass.floor;
  auto& histogram = workspace().histogram;
  if (threadIdx.x == 0) workspace().found.index = -1;
  clear_histogram();
#pragma unroll 3
  for (int i = static_cast<int>(threadIdx.x); i < count; i += crew_threads) {
    const Key key = bound_of(place.summary.group_maxima[i], i * group_size);
    const int bucket = buckets.of(key, value_of(key));
    if (bucket == Buckets::count - 1) continue;
    atomicAdd(&histogram.low[bucket], 1);
    if (wanted.mass == 0 || key >= floor) continue;
    const float weight = exp2f((value_of(key) - weigher.top) * weigher.scale);
    atomicAdd(&histogram.high[bucket],
              __float2uint_rn(weight * wanted.inverse_row_mass * mass_units));
  }
  sync_crew();

  const uint2 counts = reinterpret_cast<const uint2*>(histogram.low)[threadIdx.x];
  const auto before = static_cast<unsigned>(crew_sum(counts.x + counts.y).before);
  uint2 masses{0, 0};
  std::uint64_t mass_before = 0;
  if (wanted.mass != 0) {
    // A group shows only its best token. The more groups are above a bucket, the more it hides.
    const float hidden = __fdividef(count, larger(count - static_cast<int>(before), count / 4 + 1));
    masses = reinterpret_cast<const uint2*>(histogram.high)[threadIdx.x];
    masses = {__float2uint_rn(masses.x * hidden), __float2uint_rn(masses.y * hidden)};
    mass_before = crew_sum(std::uint64_t{masses.x} + masses.y, 1).before;
  }
  const std::uint64_t wanted_mass =
      __float2uint_rn(wanted.mass * wanted.inverse_row_mass * mass_units);
  const auto enough = [&](unsigned number, std::uint64_t mass) {
    return number >= static_cast<unsigned>(wanted.maxima) && mass >= wanted_mass;
  };
  const int bucket = 2 * static_cast<int>(threadIdx.x);
  if (enough(before, mass_before)) return;
  if (enough(before + counts.x, mass_before + masses.x)) {
    workspace().found = {before + counts.x, 0, bucket};
  } else if (enough(before + counts.x + counts.y, mass_before + masses.x + masses.y)) {
    workspace().found = {before + counts.x + counts.y, 0, bucket + 1};
  }
}

}  // namespace tombola::kernels::cuda
