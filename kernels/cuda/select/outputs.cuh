#pragma once

// The passes that write something for every token of the vocabulary.

#include "kernels/cuda/scan/sweep.cuh"
#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

__device__ inline void run_probabilities(const WorkerPlace& place, const Pass& pass) {
  const int vecs = (pass.scan.row.size + vec_size - 1) / vec_size;
  for (int index = place.warp * warp_size + lane(); index < vecs;
       index += place.warps * warp_size) {
    const Vec8 vec = read_vec(pass.scan.row, index);
#pragma unroll 1
    for (int i = 0; i < smaller(vec_size, pass.scan.row.size - index * vec_size); ++i) {
      const Token token = index * vec_size + i;
      pass.probabilities[token] = pass.query.probability(vec.at(i), token, pass.goal.value);
    }
  }
}

/// Writes a bit for each token: whether it is one of the query's survivors. A group is a word of
/// the mask, so only the groups that reach the floor are read.
__device__ inline void run_survivor_mask(const WorkerPlace& place, const Pass& pass) {
  static_assert(group_size == 32);
#pragma unroll 2
  for (int group = place.warp * warp_size + lane(); group * group_size < pass.scan.row.size;
       group += place.warps * warp_size) {
    const Key bound = bound_of(place.summary.group_maxima[group], group * group_size);
    if (bound < pass.floor) pass.mask[group] = 0;
  }
  const KeyBounds bounds(pass.query.survivors);
  visit_row(place, pass, [&](Vec8 vec, Token first, bool idle) {
    const Interval kept = bounds.clip(vec, first);
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < vec_size; ++i) word |= kept.contains(vec.logits[i]) ? 1U << i : 0;
    word <<= first % group_size;
    word |= __shfl_xor_sync(all_lanes, word, 1);
    word |= __shfl_xor_sync(all_lanes, word, 2);
    if (!idle && first % group_size == 0)
      pass.mask[first / group_size] = static_cast<std::int32_t>(word);
  });
}

}  // namespace tombola::kernels::cuda
