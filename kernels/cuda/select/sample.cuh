#pragma once

// Estimates from a sample of a row between which keys a large nucleus ends.

#include "kernels/cuda/scan/tiled_row.cuh"
#include "kernels/cuda/select/locate.cuh"

namespace tombola::kernels::cuda {

/// One group in this many is sampled. A cluster takes them all, which costs it less than the longer
/// list of tokens in doubt would cost the home CTA.
__device__ inline int sample_stride() { return cluster_size() >= 4 ? 1 : 4; }

inline constexpr int sample_buckets = Buckets::most - warp_size;
/// The mass that the nucleus leaves out, in the units of the sample's histogram.
inline constexpr float sampled_tail = 0x1p26F;

/// The weight of a logit in those units.
__device__ inline float sampled_weight(const Weigher& weigher, float units, float logit) {
  return fminf(quick_exp2((logit - weigher.top) * weigher.scale) * units, 4 * sampled_tail);
}

__device__ inline float sample_units(const Pass& pass) {
  return __fdividef(static_cast<float>(sample_stride()) * sampled_tail, pass.left_out);
}

// In bf16, thousands of tokens share each value near the end of a large nucleus, which is more than
// the list holds. Ties rank by id, so the sample spreads them by id over the gap to the next lower
// bf16 value. A bucket's edge then stands for a value and an id.

/// The floats from one bf16 value to the next.
inline constexpr unsigned bf16_gap = 1 << 16;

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

/// Adds rough weights of vectors to the CTA's histogram.
class SampleTally {
 public:
  __device__ explicit SampleTally(const Pass& pass)
      : buckets_(pass.buckets), weigher_(pass.query.weigher), units_(sample_units(pass)) {
    if (pass.breaks_ties) floats_per_id_ = __fdividef(bf16_gap - 1, pass.scan.row.size);
  }

  __device__ void add(const Vec8& vec, int index) {
    const unsigned offset = __float2uint_rz(static_cast<float>(index * vec_size) * floats_per_id_);
#pragma unroll
    for (const float logit : vec.logits) {
      const unsigned bits = __float_as_uint(logit);
      const int bucket =
          buckets_.of_value(__uint_as_float(logit > 0 ? bits - offset : bits + offset));
      // The last bucket is often most of the row, which would queue for one atomic. So each lane
      // has its own, past the end.
      atomicAdd(
          workspace().histogram.low + (bucket == sample_buckets - 1 ? bucket + lane() : bucket),
          __float2uint_rn(sampled_weight(weigher_, units_, logit)));
    }
  }

 private:
  Buckets buckets_;
  Weigher weigher_;
  float units_;
  float floats_per_id_ = 0;
};

/// `PassKind::sample`, with whole CTAs. It fills their histograms, and `locate_bracket` follows.
__device__ __noinline__ inline void run_sample() {
  const Pass& pass = workspace().pass;
  const RowSource& row = pass.scan.row;
  const TilePlace place = TilePlace::of(false);
  const int step = place.warps * warp_size * sample_stride();
  const int group = (place.warp * warp_size + lane()) / lanes_per_group * sample_stride();
  int index = group * lanes_per_group + lane() % lanes_per_group;
  const void* const logits = row.logits;
  const DType dtype = row.dtype;
  // The usual rows have a loop of their own, which has the next two vectors on their way.
  const int plain_vecs = row.is_unedited() && is_aligned(logits) ? row.size / vec_size : 0;
  const auto load = [&](int at) {
    return at < plain_vecs ? load_packed(logits, dtype, at) : PackedVec8{};
  };
  PackedVec8 next = load(index);
  PackedVec8 after = load(index + step);
  SampleTally tally(pass);
  clear_histogram<WholeCta>();
#pragma unroll 1
  for (; index < plain_vecs; index += step) {
    const Vec8 vec = widen(next, dtype);
    next = after;
    after = load(index + 2 * step);
    tally.add(vec, index);
  }
#pragma unroll 1
  for (; __builtin_expect(index * vec_size < row.size, 0); index += step) {
    prefetch_vec(row, index + step);
    prefetch_vec(row, index + 2 * step);
    tally.add(read_vec(row, index), index);
  }
}

/// Finds the last bucket that is surely inside the nucleus and the first by which it has surely
/// ended. The tail is what is estimated, since its tokens are light and their sum varies little.
/// A barrier must follow.
__device__ inline void locate_bracket(const Pass& pass) {
  // Without sampling, only the rounding of the weights is in doubt.
  const float deviations = sample_stride() > 1 ? 3.2F : 0.1F;
  const ulonglong2 mine = threadIdx.x < worker_threads ? merged_histogram<false>() : ulonglong2{};
  const TeamSum sum = sum_over_team<WholeCta>(mine.x + mine.y);
  std::uint64_t tail = sum.total - sum.before;
  int inside = -1;
  int ended = sample_buckets - 1;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int bucket = 2 * static_cast<int>(threadIdx.x) + i;
    tail -= i == 0 ? mine.x : mine.y;
    const float edge = pass.buckets.lowest_value_of(bucket);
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

}  // namespace tombola::kernels::cuda
