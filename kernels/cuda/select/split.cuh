#pragma once

// For a nucleus too large for the list. A sample of the row says roughly where it ends. One exact
// pass then sums, block by block, what is surely inside, and lists the tokens in doubt. Those sums
// serve the draw too, so the row is not read again.

#include "kernels/cuda/scan/sweep.cuh"
#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

/// One group in this many is sampled.
inline constexpr int sample_stride = 4;
/// The mass that the nucleus leaves out, in the units of the sample's histogram.
inline constexpr float sampled_tail = 0x1p26F;

/// The weight of a logit in those units.
__device__ inline float sampled_weight(const Weigher& weigher, float units, float logit) {
  return fminf(quick_exp2((logit - weigher.top) * weigher.scale) * units, 4 * sampled_tail);
}

__device__ inline float sample_units(const Pass& pass) {
  return __fdividef(sample_stride * sampled_tail, pass.left_out);
}

// In bf16, thousands of tokens share each value near the end of a large nucleus, which is more than
// the list holds. Ties rank by id, so the sample spreads them by id over the gap to the next lower
// bf16 value. A bucket's edge then stands for a value and an id.

/// The floats from one bf16 value to the next.
inline constexpr unsigned bf16_gap = 1 << 16;

/// How many floats lower the sample counts a token.
__device__ inline unsigned tie_offset(const Pass& pass, Token token) {
  const float share = __fdividef(static_cast<float>(token), static_cast<float>(pass.scan.row.size));
  return pass.breaks_ties ? __float2uint_rz(share * (bf16_gap - 1)) : 0;
}

/// The lowest rank key that the sample counts in a bucket.
__device__ inline Key last_sampled_in(const Pass& pass, int bucket) {
  const Key edge = pass.buckets.last_of(bucket);
  if (!pass.breaks_ties || edge == no_key) return edge;
  const auto bits = static_cast<unsigned>(edge >> 32);
  // The ordered bits of a bf16 value end in zeros if it is positive, and else in ones.
  const unsigned offset = (bits >> 31 != 0 ? 0 - bits : ~bits) % bf16_gap;
  return bound_of(bits + offset,
                  static_cast<Token>(std::uint64_t{offset} * pass.scan.row.size / bf16_gap));
}

/// Fills this CTA's histogram with rough weights. `locate_bracket` follows.
__device__ inline void run_sample(const WorkerPlace& place, const Pass& pass) {
  const Buckets buckets = pass.buckets;
  const Weigher weigher = pass.query.weigher;
  const float units = sample_units(pass);
  const int step = place.warps * warp_size * sample_stride;
  const int first = (place.warp * warp_size + lane()) / lanes_per_group * lanes_per_group;
  std::uint32_t* const sums = workspace().histogram.low;
  const bool is_unedited = pass.scan.row.is_unedited();
  float lowest_bucket = 0;  // Often most of the row, which would queue for one atomic.
  clear_histogram();
#pragma unroll 1
  for (int index = first * sample_stride + lane() % lanes_per_group;
       index * vec_size < pass.scan.row.size; index += step) {
    prefetch_vec(pass.scan.row, index + step);
    prefetch_vec(pass.scan.row, index + 2 * step);
    const Vec8 vec =
        is_unedited ? read_unedited(pass.scan.row, index) : read_vec(pass.scan.row, index);
    const unsigned offset = tie_offset(pass, index * vec_size);
#pragma unroll
    for (const float logit : vec.logits) {
      const float weight = sampled_weight(weigher, units, logit);
      const unsigned bits = __float_as_uint(logit);
      const float spread = __uint_as_float(logit > 0 ? bits - offset : bits + offset);
      const int bucket = buckets.of_value(spread);
      if (bucket != Buckets::most - 1) atomicAdd(sums + bucket, __float2uint_rn(weight));
      lowest_bucket += bucket == Buckets::most - 1 ? weight : 0;
    }
  }
  const unsigned sum = __reduce_add_sync(all_lanes, __float2uint_rn(lowest_bucket));
  if (lane() == 0) atomicAdd(sums + Buckets::most - 1, sum);
}

/// Finds the last bucket that is surely inside the nucleus and the first by which it has surely
/// ended. The tail is what is estimated, since its tokens are light and their sum varies little.
__device__ inline void locate_bracket(const Pass& pass) {
  constexpr float deviations = 3.2F;
  const ulonglong2 mine = merged_histogram(pass);
  const WorkerSum sum = sum_over_workers(mine.x + mine.y);
  std::uint64_t tail = sum.total - sum.before;
  int inside = -1;
  int ended = Buckets::most - 1;
#pragma unroll 1
  for (int i = 0; i < 2; ++i) {
    const int bucket = 2 * static_cast<int>(threadIdx.x) + i;
    tail -= i == 0 ? mine.x : mine.y;
    const float edge = value_of(pass.buckets.last_of(smaller(bucket, Buckets::most - 2)));
    const float heaviest = sampled_weight(pass.query.weigher, sample_units(pass), edge);
    const float doubt = deviations * __fsqrt_rn(heaviest * sampled_tail) + heaviest;
    if (static_cast<float>(tail) > sampled_tail + doubt) inside = bucket;
    if (static_cast<float>(tail) < sampled_tail - doubt) ended = smaller(ended, bucket);
  }
  inside = __reduce_max_sync(all_lanes, inside);
  ended = __reduce_min_sync(all_lanes, ended);
  if (lane() != 0) return;
  atomicMax(&workspace().bracket.inside, inside);
  atomicMin(&workspace().bracket.ended, ended);
}

/// Overwrites the summary's block sums with the weights of the survivors that rank before the
/// query's window, and lists those within it. The window starts with a whole vector.
__device__ inline void run_split(const WorkerPlace& place, const Pass& pass) {
  const RowSource& row = pass.scan.row;
  const KeyBounds bounds(overlap(pass.query.survivors, {nan_key, pass.query.window.last}));
  const Key first_doubtful = pass.query.window.first;
  const auto doubtful_bits = static_cast<unsigned>(first_doubtful >> 32);
  const float tied = from_ordered_bits(doubtful_bits);
  const float above = from_ordered_bits(doubtful_bits + 1);
  const Weigher weigher = pass.query.weigher;
  std::uint64_t total = 0;
  sweep(row, share_of(place, row), -infinity, [&](Vec8 vec, int block) {
    const Token first = block * block_size + lane() * vec_size;
    const Interval kept = bounds.clip(vec, first);
    const bool wins_ties =
        static_cast<unsigned>(first) < static_cast<unsigned>(token_of(first_doubtful));
    const float lowest_sure = wins_ties ? tied : above;
    Vec8 sure;
    unsigned doubtful = 0;
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      const float logit = vec.logits[i];
      sure.logits[i] =
          Interval{fmaxf(lowest_sure, kept.low), kept.high}.contains(logit) ? logit : -infinity;
      if (logit < lowest_sure && kept.contains(logit)) doubtful |= 1U << i;
    }
    const std::uint64_t block_sum = warp_sum_narrow(weigh_vec(sure, weigher));
    if (lane() == 0) place.summary.block_sums[block] = block_sum;
    total += block_sum;
    if (doubtful != 0) list_from_cluster(place.home, vec, first, doubtful);
  });
  if (lane() == 0) place.home.warp_totals[place.warp].amount = total;
}

/// After `run_split`, walks its sums and the list's survivors in id order. `Found::index` counts
/// runs of `blocks_per_item` blocks.
__device__ inline void run_weigh_split(const WorkerPlace& place, const Pass& pass) {
  const int blocks = block_count(pass.scan.row.size);
  const int run = blocks_per_item(pass.scan.row.size);
  clear_histogram();
  visit_list(pass, [&](Key key) {
    if (!pass.query.survivors.contains(key)) return;
    workspace().histogram.add(token_of(key) / block_size / run,
                              pass.query.weigher.weight(value_of(key)));
  });
  sync_workers();
  ulonglong2 masses = merged_histogram(pass);
#pragma unroll 1
  for (int i = 0, first = 2 * static_cast<int>(threadIdx.x) * run; i < run; ++i) {
    if (first + i < blocks) masses.x += place.summary.block_sums[first + i];
    if (first + run + i < blocks) masses.y += place.summary.block_sums[first + run + i];
  }
  locate(masses, pass.goal);
}

}  // namespace tombola::kernels::cuda
