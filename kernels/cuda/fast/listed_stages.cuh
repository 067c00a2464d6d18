#pragma once

// The stages on a fast path's list. They and their answers are those of the general path, which
// starts over, with the scan and the list in hand, if the list does not do.

#include "kernels/cuda/select/leader_list.cuh"
#include "kernels/cuda/select/leader_sorted.cuh"
#include "kernels/stages/draw.hpp"

namespace tombola::kernels::cuda {

/// What the fast path's rows share. Each answers from its list, or else notes that it cannot.
class RowFromList {
 public:
  __device__ bool failed() const { return failed_; }
  __device__ void fail_if(bool condition) { failed_ |= condition; }

  __device__ std::uint64_t row_mass(const Weigher& /*weigher*/) {
    const std::uint64_t mass = workspace().state.row_mass;
    fail_if(mass == 0);
    return mass;
  }

  __device__ Token draw_row(const Weigher& /*weigher*/, std::uint64_t /*bits*/) {
    failed_ = true;
    return 0;
  }

 private:
  bool failed_ = false;
};

__device__ inline std::uint64_t weight_if_in(KeyRange survivors, const Weigher& weigher, Key key) {
  return quick_weight(weigher, survivors.contains(key) ? value_of(key) : -infinity);
}

/// The last key that typical-p keeps, where it keeps the best token too. The tokens nearest to the
/// centre are then the best ones, and so the cut is that of top-p, with its ties.
template <class Row>
__device__ inline Key key_at_typical(const Survivors<Row>& survivors) {
  const CutFacts& cut = workspace().first_cut;
  const Key key = survivors.row().select(survivors.query(Measure::weight), {.value = cut.goal});
  const float to_best = survivors.weigher().top - cut.centre;
  const float to_key = cut.centre - value_of(key);
  survivors.row().fail_if(key == no_key || !(cut.needs_best || to_key > to_best));
  return last_key_at(edge_of(cut.centre, -infinity, fmaxf(to_key, to_best)));
}

/// For a stage of `FastPath::stages` that is not common.
template <class Row>
__device__ inline void apply_rare_stage(Survivors<Row>& survivors, Stage stage) {
  if (stage == Stage::xtc) return apply_xtc(survivors, workspace().descriptor.input.program);
  const bool is_sigma = stage == Stage::top_n_sigma;
  survivors.keep_until(is_sigma ? workspace().first_cut.floor : key_at_typical(survivors));
}

/// Runs the stages of `FastPath::stages`, with `apply_rare(stage)` for those that are not common.
template <class Row, class Rare>
__device__ inline void apply_listed_stages(Survivors<Row>& survivors, const Rare& apply_rare) {
  const RowDescriptor& descriptor = workspace().descriptor;
#pragma unroll 1
  for (unsigned stages = descriptor.fast_path.stages; stages != 0 && !survivors.only_best();
       stages >>= FastPath::stage_bits) {
    const auto stage = static_cast<Stage>(stages % (1U << FastPath::stage_bits) - 1);
    if (stage <= Stage::min_p) {
      apply_common_stage(survivors, stage, descriptor.input.program);
    } else {
      apply_rare(stage);
    }
  }
}

/// One thread calls this once the fast path has the token.
__device__ inline void note_token(Token token) { workspace().state.token = token; }

// The whole home CTA draws the token by way of a block (select/block_draw.cuh). A barrier must
// follow each of these two.

__device__ inline void draw_by_blocks(bool of_scan, KeyRange survivors, const Weigher& weigher) {
  Workspace& space = workspace();
  draw_by_sums<WholeCta>(shared_summary(), of_scan, survivors, weigher,
                         {Goal::Kind::random, space.descriptor.input.random.draw});
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (of_scan) note_row_mass(weigher.scale, space.selected.total);
  note_no_block_sums();
  note_token(token_of(space.selected.key));
}

__device__ __noinline__ inline void race_by_blocks(bool of_scan, KeyRange survivors,
                                                   Weigher weigher) {
  const Key winner = draw_by_race<WholeCta>(
      shared_summary(), of_scan, weigher, workspace().descriptor.input.random.draw,
      [&](Key key) { return weight_if_in(survivors, weigher, key); });
  if (threadIdx.x != 0) return;
  note_no_block_sums();
  note_token(token_of(winner));
}

}  // namespace tombola::kernels::cuda
