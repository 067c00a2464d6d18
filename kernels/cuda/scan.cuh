#pragma once

// The one pass that reads the whole row. A warp takes a block of ids at a time.

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/visit.cuh"

namespace tombola::kernels::cuda {

class Scanner {
 public:
  __device__ Scanner(const CrewPlace& place, const Pass& pass)
      : place_(place), weigher_(pass.scan.weigher) {}

  /// For the whole blocks of an aligned row with no mask or edits. Returns the warp's next block.
  template <DType dtype, bool weigh>
  __device__ int scan_plain(const void* logits, int blocks) {
    // Asynchronous copies keep several blocks in flight for each warp, and take no registers.
    constexpr int words = static_cast<int>(block_size * size_in_bytes(dtype) / sizeof(uint4));
    constexpr int depth = scan_ring_words / words;
    uint4* const ring = workspace().scan_ring[warp_index()];
    const uint4* from = static_cast<const uint4*>(logits) + place_.warp * words + lane();
    const auto fetch = [&](int block, int slot) {
#pragma unroll
      for (int i = 0; i < words; i += warp_size) {
        if (block < blocks) __pipeline_memcpy_async(ring + slot + i + lane(), from + i, 16);
      }
      __pipeline_commit();
      from += place_.warps * words;
    };
    int block = place_.warp;
#pragma unroll
    for (int i = 0; i < depth; ++i) fetch(block + i * place_.warps, i * words);
#pragma unroll 1
    for (int slot = 0; block < blocks; block += place_.warps) {
      __pipeline_wait_prior(depth - 1);
      __syncwarp();
      const uint4* const mine = ring + slot + lane() * (words / warp_size);
      const PackedOctet packed{mine[0], dtype == DType::f32 ? mine[1] : uint4{}};
      __syncwarp();
      fetch(block + depth * place_.warps, slot);
      slot = slot + words == depth * words ? 0 : slot + words;
      summarise(widen(packed, dtype), block, weigh);
    }
    __pipeline_wait_prior(0);
    return block;
  }

  __device__ void scan_any(const RowSource& row, bool edits, int block, bool weigh) {
    visit_blocks(place_, row, block, edits ? -infinity : infinity,
                 [&](const Octet& octet, int index) { summarise(octet, index, weigh); });
  }

  __device__ void publish() const {
    const unsigned lowest = __reduce_min_sync(all_lanes, lowest_over_ban_);
    if (lane() != 0) return;
    place_.home.warp_best[place_.warp] = bound_of(best_bits_, best_token_);
    place_.home.warp_lowest[place_.warp] = lowest == ~0U ? lowest : lowest + lowest_finite_bits;
  }

 private:
  static constexpr unsigned lowest_finite_bits = 0x00800000;

  __device__ void summarise(Octet octet, int block, bool weigh) {
    float maximum = octet.logits[0];
#pragma unroll
    for (int i = 1; i < octet_size; ++i) maximum = max_or_nan(maximum, octet.logits[i]);
    unsigned group_bits = ordered_bits(min_or_nan(maximum, FLT_MAX));
    const unsigned block_bits = __reduce_max_sync(all_lanes, group_bits);
#pragma unroll
    for (int distance = 1; distance < lanes_per_group; distance *= 2) {
      group_bits = max(group_bits, __shfl_xor_sync(all_lanes, group_bits, distance));
    }
    if (lane() % lanes_per_group == 0) {
      place_.summary.group_maxima[block * groups_per_block + lane() / lanes_per_group] = group_bits;
    }
    if (lane() == 0) place_.summary.block_maxima[block] = block_bits;
    lowest_over_ban_ = min(lowest_over_ban_, group_bits - lowest_finite_bits);

    const float block_maximum = from_ordered_bits(block_bits);
    if (block_bits > best_bits_) {
      const unsigned hits = octet.from(block_maximum);
      const unsigned offset = lane() * octet_size + __ffs(static_cast<int>(hits)) - 1;
      best_bits_ = block_bits;
      best_token_ = block * block_size +
                    static_cast<int>(__reduce_min_sync(all_lanes, hits != 0 ? offset : block_size));
    }
    if (weigh) weigh_block(octet, block, block_maximum);
  }

  __device__ void weigh_block(Octet& octet, int block, float maximum) {
    if (maximum == FLT_MAX) {
#pragma unroll
      for (float& logit : octet.logits) logit = fminf(logit, FLT_MAX);
    }
    weigher_.top = fmaxf(maximum, -FLT_MAX);
    SplitInteger sum;
#pragma unroll
    for (const float logit : octet.logits) {
      const SplitInteger weight = weigher_.split_weight(logit);
      sum.high += weight.high;
      sum.low += weight.low;
    }
    const std::uint64_t block_sum = warp_sum(sum);
    if (lane() == 0) place_.summary.block_sums[block] = block_sum;
  }

  const CrewPlace& place_;
  Weigher weigher_;
  unsigned best_bits_ = lowest_finite_bits - 1;
  Token best_token_ = 0;
  unsigned lowest_over_ban_ = ~0U;  ///< A ban wraps round to the top.
};

/// Once the scan has ended, with a whole warp of the first block. `nan_key` if the row holds a NaN.
__device__ inline Key best_of_scan() {
  Key best = no_key;
#pragma unroll 2
  for (int warp = lane(); warp < cluster_size() * crew_warps; warp += warp_size) {
    best = larger(best, workspace().warp_best[warp]);
  }
  best = warp_max(best);
  if (value_of(best) > -infinity) return best;
  return value_of(best) == -infinity ? no_key : nan_key;
}

__device__ inline void run_scan(const CrewPlace& place, const Pass& pass) {
  Scanner scanner(place, pass);
  const bool weigh = pass.scan.weigher.scale != 0;
  const bool edits = !pass.scan.defers_edits && pass.scan.row.slot.marked != nullptr;
  int block = place.warp;
  if (!edits && pass.scan.row.mask == nullptr && is_aligned(pass.scan.row.logits)) {
    const auto plain = [&]<DType dtype>() {
      const int blocks = pass.scan.row.size / block_size;
      return weigh ? scanner.scan_plain<dtype, true>(pass.scan.row.logits, blocks)
                   : scanner.scan_plain<dtype, false>(pass.scan.row.logits, blocks);
    };
    switch (pass.scan.row.dtype) {
      case DType::f32: block = plain.template operator()<DType::f32>(); break;
      case DType::f16: block = plain.template operator()<DType::f16>(); break;
      case DType::bf16: block = plain.template operator()<DType::bf16>(); break;
    }
  }
  if (block < block_count(pass.scan.row.size)) scanner.scan_any(pass.scan.row, edits, block, weigh);
  scanner.publish();
}

}  // namespace tombola::kernels::cuda
