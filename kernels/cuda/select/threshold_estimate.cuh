#pragma once

// The threshold estimate: histograms of the scan's maxima, from which comes a floor for the
// list. They only steer a search whose result is checked, so their arithmetic may be rough.

#include "kernels/cuda/select/listed_groups.cuh"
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

__device__ inline void count_maximum(const Depths& depths, unsigned maximum) {
  atomicAdd(&workspace().tally.low[depths.of(from_ordered_bits(maximum))], 1);
}

template <class Team>
__device__ __noinline__ void count_all_maxima(Depths depths) {
  const std::uint32_t* const maxima = workspace().summary.group_maxima;
#pragma unroll 1
  for (int i = thread_index(); i < group_count(); i += Team::threads)
    count_maximum(depths, maxima[i]);
}

/// Counts maxima by depth, in the tally's low words.
template <class Team>
__device__ inline void count_maxima(const std::uint32_t* maxima, const Depths& depths, int wanted) {
  if (__builtin_expect(wanted > Team::threads / 3, 0)) return count_all_maxima<Team>(depths);
  // For a few, the best of each thread's groups will do. Those lie apart, as good ids may not.
  int base = 0;
#pragma unroll 1
  do {
    unsigned best = 0;
    visit_maxima<Team>(maxima, base, [&](unsigned maximum, int) { best = max(best, maximum); });
    count_maximum(depths, best);
    base += groups_per_listing<Team>;
  } while (base < group_count());
}

/// A floor with about `count` tokens above it, once the maxima have been counted.
__device__ inline Key floor_of_counted(const Depths& depths, float lowest, int count) {
  const uint4 counts = four_of(workspace().tally.low);
  unsigned sums[] = {counts.x, counts.y, counts.z, counts.w};
  accumulate(sums);
  const int groups = min(count, workspace().descriptor.fast_path.most_groups);
  const int bucket = first_reaching(sums, static_cast<unsigned>(groups));
  // If enough maxima all tie, the ids are what matters.
  const Key among_ties = make_key(lowest, min(count * group_size, list_capacity) - 1);
  return depths.top == lowest && bucket == 0 ? among_ties : depths.floor_of(bucket);
}

/// The best token's weight in the estimate of a nucleus's threshold is 2 to this power, and the
/// last bucket's 1.
inline constexpr float estimate_bits = 22;

__device__ inline Depths depths_of_weights(const Weigher& weigher) {
  return {weigher.top, weigher.scale * (Depths::last / estimate_bits)};
}

/// Estimates where a nucleus ends, with the whole home CTA. The warps' sums add up to the row's
/// mass. The tally's low words get the weights of the group maxima, and its high words the rest of
/// each block's mass.
__device__ inline void estimate_nucleus(const Summary& summary, const Weigher& weigher) {
  // How deep that rest lies is not known. It counts as this many equal tokens, or as more if they
  // would then outweigh the block's average group maximum, as in a sorted row.
  constexpr float hidden_tokens = 128;
  Workspace& space = workspace();
  const Depths depths = depths_of_weights(weigher);
  const int warp = warp_index();
  const int blocks = block_count(space.pass.scan.row.size);
  std::uint64_t total = 0;
#pragma unroll 1
  for (int first = warp * warp_size; first < blocks; first += cta_threads) {
    const bool counts = first + lane() < blocks;
    const int block = min(first + lane(), blocks - 1);
    // The last bucket is often most of the row, which would queue for it. Those lanes add nothing
    // to buckets of their own, as that costs less than a branch.
    const auto add = [&](bool wanted, std::uint32_t* sums, unsigned bucket, unsigned amount) {
      const bool adds = wanted && bucket != Depths::last;
      atomicAdd(sums + (adds ? bucket : lane()), adds ? amount : 0);
    };
    const auto* const words = reinterpret_cast<const uint4*>(summary.group_maxima) + 2 * block;
    const std::uint64_t mass = block_mass(summary, weigher, block);
    total += counts ? mass : 0;
    // So would the groups of a flat row. A block with so much mass counts wholly as its rest.
    const bool is_flat = mass >= group_size * full_weight;
    float shown = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint4 four = words[half];
#pragma unroll
      for (const unsigned bits : {four.x, four.y, four.z, four.w}) {
        const float logit = from_ordered_bits(bits);
        const float weight = quick_exp2(fmaf(logit - weigher.top, weigher.scale, estimate_bits));
        add(counts && !is_flat, space.tally.low, depths.of(logit), rounded(weight));
        shown += weight;
      }
    }
    const float rest =
        fmaf(static_cast<float>(mass), exp2f(estimate_bits - weight_bits), is_flat ? 0 : -shown);
    const float each = fminf(rest * (1 / hidden_tokens), shown * (1.0F / groups_per_block));
    const float depth = (estimate_bits - __log2f(each)) * (1 / estimate_bits);
    add(counts, space.tally.high, rounded(__saturatef(depth) * Depths::last),
        __float2uint_rz(rest));
  }
  total = warp_sum_narrow(total);
  if (lane() == 0) space.warp_sums[warp] = total;
}

/// A floor just under the nucleus, after `estimate_nucleus`. `no_key` if it seems to lie in more
/// than the plan's `most_groups`.
__device__ inline Key floor_of_nucleus(const Weigher& weigher, std::uint64_t mass,
                                       const FastPath& plan) {
  constexpr float bits_per_bucket = estimate_bits / Depths::last;
  const auto floats = [](uint4 four) {
    return std::array{__uint2float_rz(four.x), __uint2float_rz(four.y), __uint2float_rz(four.z),
                      __uint2float_rz(four.w)};
  };
  const auto shown = floats(four_of(workspace().tally.low));
  const auto rest = floats(four_of(workspace().tally.high));
  // A lane's buckets are alike enough to be taken at their middle.
  const float depth = fmaf(static_cast<float>(lane()), 4, 1.5F) * bits_per_bucket;
  const float groups = warp_running_sum(((shown[0] + shown[1]) + (shown[2] + shown[3])) *
                                        quick_exp2(depth - estimate_bits));
  // A group shows only its best token. The more groups are above a bucket, the more it hides. Only
  // a part of that is counted on, since a list that falls short costs more than a long one.
  const auto all = static_cast<float>(group_count());
  const float factor = 1 + __fdividef(0.35F * groups, fmaxf(all - groups, all / 4));
  float masses[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) masses[i] = fmaf(shown[i], factor, rest[i]);
  accumulate(masses);
  constexpr float margin = 0.04F;
  constexpr float unit = 1.0F / (1 << (weight_bits - static_cast<int>(estimate_bits)));
  const int bucket = first_reaching(
      masses, static_cast<float>(mass) * fmaf(plan.bound, (margin - 1) * unit, unit));
  const auto lanes_within = [&](int count) {
    return __popc(__ballot_sync(all_lanes, groups <= static_cast<float>(count)));
  };
  const bool fits = workspace().pass.scan.row.size <= list_capacity ||
                    bucket < min(4 * lanes_within(plan.most_groups) + 2, Depths::last);
  // The same list can then serve the top logprobs, unless they lie too deep to be seen here.
  const int for_count = plan.count > 0 ? 4 * lanes_within(plan.count) + 3 : 0;
  const int deepest = for_count < Depths::last ? max(bucket, for_count) : bucket;
  return fits ? depths_of_weights(weigher).floor_of(deepest) : no_key;
}

/// How far under the best logit a nucleus must have ended, if it leaves out `left_out` of the mass.
/// The tokens below that cannot make up so much.
__device__ inline float depth_of_nucleus(std::uint64_t left_out, float scale) {
  const float share = static_cast<float>(left_out) / full_weight;
  return __fdividef(-__log2f(share / static_cast<float>(workspace().pass.scan.row.size)), scale);
}

}  // namespace tombola::kernels::cuda
