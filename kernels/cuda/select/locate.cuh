#pragma once

// The passes, and ends of passes, in which the first CTA makes a running sum.

#include "kernels/cuda/scan/reports.cuh"

namespace tombola::kernels::cuda {

struct WorkerSum {
  std::uint64_t before;  ///< Over the threads before this one.
  std::uint64_t total;
};

__device__ inline WorkerSum sum_over_workers(std::uint64_t mine) {
  std::uint64_t* const sums = workspace().warp_sums;
  const int warp = warp_index();
  const std::uint64_t running = warp_running_sum(mine);
  if (lane() == warp_size - 1) sums[warp] = running;
  sync_workers();
  const std::uint64_t sum = lane() < worker_warps ? sums[lane()] : 0;
  return {warp_sum(lane() < warp ? sum : 0) + running - mine, warp_sum(sum)};
}

/// Finds the item at which the amounts reach the goal. Each thread has two consecutive items.
__device__ inline void locate(ulonglong2 amounts, Goal goal) {
  const WorkerSum sum = sum_over_workers(amounts.x + amounts.y);
  const std::uint64_t wanted = goal.amount(sum.total);
  const int first = 2 * static_cast<int>(threadIdx.x);
  const std::uint64_t middle = sum.before + amounts.x;
  Found& found = workspace().found;
  if (threadIdx.x == 0 && sum.total < wanted) found = {sum.total, 0, -1};
  if (wanted <= sum.before || wanted > middle + amounts.y) return;
  found = wanted <= middle ? Found{sum.total, wanted - sum.before, first}
                           : Found{sum.total, wanted - middle, first + 1};
}

__device__ inline std::uint64_t block_mass(const Summary& summary, const Weigher& weigher,
                                           int block) {
  const float maximum = from_ordered_bits(summary.block_maxima[block]);
  return scaled_block_sum(summary.block_sums[block], weigher.weight(maximum));
}

/// More than one only for the largest vocabularies.
__device__ inline int blocks_per_item(int size) {
  return (block_count(size) + Buckets::most - 1) / Buckets::most;
}

/// Fills `running_masses`, each with `blocks_per_item` blocks, for `leader::find_blocks`.
__device__ inline void run_weigh_blocks(const ScanDescriptor& scan, const Summary summary,
                                        int warps) {
  const Weigher weigher = scan.weigher(from_ordered_bits(highest_maximum()));
  const int blocks = block_count(scan.row.size);
  const int run = blocks_per_item(scan.row.size);
#pragma unroll 1
  for (int first = warp_index() * warp_size; first * run < blocks; first += warps * warp_size) {
    std::uint64_t mass = 0;
    int i = 0;
#pragma unroll 1
    do {
      const int block = (first + lane()) * run + i;
      const std::uint64_t one = block_mass(summary, weigher, min(block, blocks - 1));
      mass += block < blocks ? one : 0;
    } while (++i < run);
    workspace().running_masses[first + lane()] = warp_running_sum(mass);
  }
}

/// Adds up the sums of a scan that `weighs_raw`, before a gather overwrites them.
__device__ inline void run_weigh_raw(int size, const Summary& summary) {
  const Weigher weigher =
      Weigher::make(from_ordered_bits(highest_maximum()), raw_opening().mass_scale);
  const Summary raw{workspace().raw_block_sums, summary.block_maxima, nullptr};
  std::uint64_t mass = 0;
#pragma unroll 1
  for (int block = static_cast<int>(threadIdx.x); block < block_count(size);
       block += worker_threads) {
    mass += block_mass(raw, weigher, block);
  }
  mass = warp_sum_narrow(mass);
  if (const int warp = warp_index(); lane() == 0) workspace().warp_raw_masses[warp] = mass;
}

__device__ inline void clear_histogram() {
  auto& histogram = workspace().histogram;
  reinterpret_cast<uint2*>(histogram.low)[threadIdx.x] = {0, 0};
  reinterpret_cast<uint2*>(histogram.high)[threadIdx.x] = {0, 0};
  sync_workers();
}

/// This thread's two buckets, once every CTA that took part has filled its own histogram.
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

}  // namespace tombola::kernels::cuda
