#pragma once

// Works a row's edits into the summary of a scan that has ignored them.
//
// An edit raises its group's maximum if it must, so those stay upper bounds. In a weighing scan it
// also takes its token's old weight out of the block's sum, and puts the new one in. That is exact
// unless it changes the block's maximum, against which the whole block was weighed. Such a block is
// stale, and is read again. The maxima of the blocks are then exact.

#include "kernels/cuda/scan/reports.cuh"

namespace tombola::kernels::cuda {

/// An item of the list of stale blocks has the block in its low bits, and above them the place of
/// the block's first edit.
inline constexpr unsigned block_count_bound = limits::max_vocabulary / block_size;

/// For one warp, before the correction.
__device__ inline void prepare_correction() {
  static_assert(sizeof(Workspace::stale_blocks) == warp_size * sizeof(uint4));
  reinterpret_cast<uint4*>(workspace().stale_blocks)[lane()] = {};
  if (lane() == 0) workspace().blocks_listed = 0;
}

/// Starts the list of edits, or most of it, on its way to L2, with the whole cluster.
__device__ inline void prefetch_listed_edits(const ScanDescriptor& scan) {
  constexpr int per_request = 2 * sector_bytes / sizeof(ListedEdit);
  const int first = (cluster_rank() * cta_threads + static_cast<int>(threadIdx.x)) * per_request;
  const int step = cluster_size() * cta_threads * per_request;
  if (first < scan.listed_count) prefetch(scan.listed_edits + first);
  if (first + step < scan.listed_count) prefetch(scan.listed_edits + first + step);
}

__device__ inline void mark_stale(int block, int first_edit) {
  Workspace& space = workspace();
  const unsigned bit = 1U << block % 32;
  if ((atomicOr(space.stale_blocks + block / 32, bit) & bit) != 0) return;
  space.listed_tokens()[add_in_shared(space.blocks_listed, 1)] =
      first_edit * block_count_bound + block;
  prefetch(space.pass.scan.row.slot.marked + block * groups_per_block);
}

/// Applies listed edits to the summary. It keeps what it needs in registers, and hardly branches.
class Corrector {
 public:
  __device__ Corrector(const Summary& summary, float row_top)
      : summary_(summary),
        rule_(workspace().pass.scan.row.rule),
        weigher_(workspace().pass.scan.weigher(row_top)) {}

  /// `logit` is the token's, masked and saturated, and `place` its edit's in the list.
  __device__ void correct(int place, const ListedEdit& listed, float logit) const {
    // A maximum that is left too high misleads the estimate of a nucleus, unless it weighs little.
    constexpr float misleading_bits = 12;
    const auto token = static_cast<unsigned>(listed.token());
    const int block = static_cast<int>(token / block_size);
    const float maximum = from_ordered_bits(summary_.block_maxima[block]);
    const float before = rule_.only_allowed ? -infinity : logit;
    const float after = rule_.apply(logit, listed.edit);
    const unsigned of_group =
        atomicMax(summary_.group_maxima + token / group_size, ordered_bits(after));
    if (weigher_.scale == 0) return;
    workspace().edited_logits[place] = after;
    const Weigher in_block{block_top(maximum), weigher_.scale, weigher_.lowest};
    add_in_halves(summary_.block_sums[block],
                  quick_weight(in_block, fminf(after, maximum)) - quick_weight(in_block, before));
    const bool misleads = ordered_bits(before) >= of_group &&
                          (weigher_.top - before) * weigher_.scale < misleading_bits;
    if (after != before && (after > maximum || before == maximum || misleads)) {
      mark_stale(block, place - listed.rank());
    }
  }

 private:
  Summary summary_;
  EditRule rule_;
  Weigher weigher_;
};

template <class Team>
__device__ inline void correct_listed(const Summary& summary, float row_top) {
  constexpr int at_once = 5;
  const ScanDescriptor& scan = workspace().pass.scan;
  const int count = scan.listed_count;
  const Corrector corrector(summary, row_top);
  // As in `visit_scattered`, a warp's lanes take edits far apart.
  const int per_lane = (count + warp_size - 1) / warp_size | 1;
  const int end = min((lane() + 1) * per_lane, count);
#pragma unroll 1
  for (int first = lane() * per_lane + warp_index(); first < end; first += at_once * Team::warps) {
    ListedEdit listed[at_once];
    Token tokens[at_once];
    float logits[at_once];
    float limits[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const ListedEdit* const item = scan.listed_edits + min(first + i * Team::warps, end - 1);
      listed[i] = same_bits<ListedEdit>(__ldcg(reinterpret_cast<const uint4*>(item)));
      tokens[i] = listed[i].token();
      limits[i] = FLT_MAX;
    }
    read_unedited_logits(scan.row, tokens, logits);
    if (__builtin_expect(scan.row.mask != nullptr, 0)) {
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if ((mask_word(scan.row, tokens[i] / 32) >> (tokens[i] & 31) & 1) == 0)
          limits[i] = -infinity;
      }
    }
#pragma unroll
    for (int i = 0; i < at_once; ++i) logits[i] = fminf(logits[i], limits[i]);
      // The items move up, so that one copy of the code serves them all.
#pragma unroll 1
    for (int place = first; place < min(end, first + at_once * Team::warps); place += Team::warps) {
      corrector.correct(place, listed[0], logits[0]);
#pragma unroll
      for (int i = 1; i < at_once; ++i) {
        listed[i - 1] = listed[i];
        logits[i - 1] = logits[i];
      }
    }
  }
}

/// Writes a block's share of the summary, with a whole warp.
__device__ inline void summarise_block(const Summary& summary, int block, const Vec8& vec) {
  float highest = vec.logits[0];
#pragma unroll
  for (const float logit : vec.logits) highest = fmaxf(highest, logit);
  unsigned of_group = ordered_bits(highest);
  const unsigned maximum = __reduce_max_sync(all_lanes, of_group);
#pragma unroll
  for (int distance = 1; distance < lanes_per_group; distance *= 2) {
    of_group = max(of_group, __shfl_xor_sync(all_lanes, of_group, distance));
  }
  if (lane() % lanes_per_group == 0) {
    summary.group_maxima[block * groups_per_block + lane() / lanes_per_group] = of_group;
  }
  const Weigher weigher = workspace().pass.scan.weigher(block_top(from_ordered_bits(maximum)));
  const std::uint64_t sum = warp_sum_narrow(weigh_vec(vec, weigher));
  if (lane() != 0) return;
  summary.block_maxima[block] = maximum;
  summary.block_sums[block] = sum;
}

/// Reads a stale block, with the logits that `Corrector` has left for its edited tokens.
__device__ inline Vec8 read_corrected(int block, int first_edit) {
  const RowSource& row = workspace().pass.scan.row;
  const int index = block * warp_size + lane();
  const Vec8Bits bits = Vec8Bits::of(row, index);
  Vec8 vec = read_unedited(row, index);
  edit_vec(vec, row, index, {.allowed = bits.allowed}, -infinity);
  const int mine = __popc(bits.marked);
  const float* edited = workspace().edited_logits + first_edit + warp_running_sum(mine) - mine;
#pragma unroll
  for (int i = 0; i < vec_size; ++i) {
    if ((bits.marked >> i & 1) != 0) vec.logits[i] = *edited++;
  }
  return vec;
}

/// For a row whose edits are not listed.
__device__ __noinline__ inline void summarise_all_blocks(int warps) {
  const RowSource& row = workspace().pass.scan.row;
#pragma unroll 1
  for (int block = warp_index(); block < block_count(row.size); block += warps) {
    if (const int next = (block + warps) * warp_size + lane(); next * vec_size < row.size) {
      prefetch_vec(row, next);
      prefetch_edits(row.slot, next);
    }
    summarise_block(workspace().summary, block, read_vec(row, block * warp_size + lane()));
  }
}

/// Replaces the scan's reports, from the maxima that are exact or else from those of the groups.
template <class Team>
__device__ inline void report_corrected(const Summary& summary) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const bool weighs = scan.scale != 0;
  const std::uint32_t* const maxima = weighs ? summary.block_maxima : summary.group_maxima;
  const int count = block_count(scan.row.size) * (weighs ? 1 : groups_per_block);
  Seen seen;
#pragma unroll 2
  for (int i = count - 1 - static_cast<int>(threadIdx.x); i >= 0; i -= Team::threads) {
    seen.add(maxima[i], weighs ? i * groups_per_block : i);
  }
  report_again<Team>(seen);
}

/// A barrier must follow.
template <class Team>
__device__ inline void correct_summary(const Summary& summary) {
  Workspace& space = workspace();
  const unsigned top = highest_maximum();
  if (top > highest_finite_bits) return;
  if (__builtin_expect(space.pass.scan.listed_edits == nullptr, 0)) {
    summarise_all_blocks(Team::warps);
  } else {
    correct_listed<Team>(summary, from_ordered_bits(top));
    Team::sync();
#pragma unroll 1
    for (int i = warp_index(); i < space.blocks_listed; i += Team::warps) {
      const unsigned stale = space.listed_tokens()[i];
      const auto block = static_cast<int>(stale % block_count_bound);
      summarise_block(summary, block,
                      read_corrected(block, static_cast<int>(stale / block_count_bound)));
    }
  }
  Team::sync();
  report_corrected<Team>(summary);
}

}  // namespace tombola::kernels::cuda
