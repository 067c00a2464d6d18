#pragma once

// The threshold estimate: histograms of the scan's maxima, from which the leader picks a floor for
// the list. They only steer a search whose result is checked, so their arithmetic may be rough.

#include "kernels/cuda/select/locate.cuh"

namespace tombola::kernels::cuda {

/// Rounds a float in [0, 2^23) in one addition, where a conversion takes a slower unit.
__device__ inline unsigned rounded(float value) {
  return __float_as_uint(value + 0x1p23F) & 0x7FFFFF;
}

/// Buckets of equal width from the best logit down. The last takes all the rest, and NaNs.
struct Depths {
  static constexpr int last = tally_buckets - 1;

  float top;
  float inverse_width;

  __device__ unsigned of(float logit) const {
    return rounded(fminf((top - logit) * inverse_width, last));
  }

  __device__ Key floor_of(int bucket) const {
    const float depth = __fdividef(static_cast<float>(bucket) + 0.51F, inverse_width);
    return last_key_at(bucket < last ? fmaxf(__fsub_rd(top, depth), -FLT_MAX) : -FLT_MAX);
  }
};

__device__ inline Depths depths_of_maxima(float top, float lowest) {
  return {top, __fdividef(Depths::last - 1, clamped(top - lowest, 1e-30F, 40.0F))};
}

/// Counts maxima by depth, in the tally's low words.
__device__ inline void run_count_maxima(const std::uint32_t* maxima, int size, int wanted) {
  const Depths depths = depths_of_maxima(from_ordered_bits(highest_maximum()), lowest_maximum());
  const int groups = block_count(size) * groups_per_block;
  const auto add = [&](unsigned maximum) {
    atomicAdd(&workspace().tally.low[depths.of(from_ordered_bits(maximum))], 1);
  };
  if (wanted > worker_threads / 3) {
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < groups; i += worker_threads) add(maxima[i]);
    return;
  }
  // For a few, the best of each thread's groups will do. Those lie apart, as good ids may not.
  int base = 0;
#pragma unroll 1
  do {
    unsigned best = 0;
#pragma unroll
    for (int i = 0; i < listing_rounds; ++i)
      best = max(best, maxima[base + threadIdx.x + i * worker_threads]);
    add(best);
    base += groups_per_listing;
  } while (base < groups);
}

/// The best token's weight in the estimate of a nucleus's threshold is 2 to this power, and the
/// last bucket's 1.
inline constexpr float estimate_bits = 22;

__device__ inline Depths depths_of_weights(const Weigher& weigher) {
  return {weigher.top, weigher.scale * (Depths::last / estimate_bits)};
}

/// Estimates where a nucleus ends, with the whole first CTA. The warps' sums add up to the row's
/// mass. The tally's low words get the weights of the group maxima, and its high words the rest of
/// each block's mass.
__device__ inline void run_nucleus_estimate(const ScanDescriptor& scan, const Summary& summary) {
  // How deep that rest lies is not known. It counts as this many equal tokens.
  constexpr float log2_hidden_tokens = 6;
  Workspace& space = workspace();
  const Weigher weigher = scan.weigher(from_ordered_bits(highest_maximum()));
  const Depths depths = depths_of_weights(weigher);
  const int warp = warp_index();
  const int blocks = block_count(scan.row.size);
  std::uint64_t total = 0;
#pragma unroll 1
  for (int first = warp * warp_size; first < blocks; first += cta_threads) {
    const bool counts = first + lane() < blocks;
    const int block = min(first + lane(), blocks - 1);
    // The last bucket is often most of the row, which would queue for it. Those lanes add nothing
    // to buckets of their own, as that costs less than a branch.
    const auto add = [&](std::uint32_t* sums, unsigned bucket, unsigned amount) {
      const bool adds = counts && bucket != Depths::last;
      atomicAdd(sums + (adds ? bucket : lane()), adds ? amount : 0);
    };
    const auto* const words = reinterpret_cast<const uint4*>(summary.group_maxima) + 2 * block;
    const uint4 left = words[0];
    const uint4 right = words[1];
    const std::uint64_t mass = block_mass(summary, weigher, block);
    total += counts ? mass : 0;
    float rest = static_cast<float>(mass) * exp2f(estimate_bits - weight_bits);
#pragma unroll
    for (const unsigned bits :
         {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w}) {
      const float logit = from_ordered_bits(bits);
      const float weight = quick_exp2(fmaf(logit - weigher.top, weigher.scale, estimate_bits));
      add(space.tally.low, depths.of(logit), rounded(weight));
      rest -= weight;
    }
    const float depth = (estimate_bits + log2_hidden_tokens - __log2f(rest)) * (1 / estimate_bits);
    add(space.tally.high, rounded(__saturatef(depth) * Depths::last), __float2uint_rz(rest));
  }
  total = warp_sum_narrow(total);
  if (lane() == 0) space.warp_sums[warp] = total;
}

}  // namespace tombola::kernels::cuda
