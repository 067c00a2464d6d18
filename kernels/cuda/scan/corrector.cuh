#pragma once

// The first half of a correction (correction.cuh): each listed edit is worked into the summary.

#include "kernels/cuda/scan/stale_blocks.cuh"

namespace tombola::kernels::cuda {

/// Applies listed edits to the summary, with a whole warp. It keeps what it needs in registers.
class Corrector {
 public:
  __device__ Corrector(Workspace& home, const Summary& summary)
      : home_(home),
        summary_(summary),
        rule_(workspace().pass.scan.row.rule),
        scale_(workspace().pass.scan.scale) {}

  /// The logit that the scan has counted, and the edited one.
  struct Change {
    float before;
    float after;
  };

  __device__ Change change_of(const ListedEdit& listed, float logit) const {
    return {rule_.only_allowed ? -infinity : logit, rule_.apply(logit, listed.edit)};
  }

  /// `place` is the edit's in the list. A lane that `is_idle` changes nothing.
  __device__ void correct(int place, const ListedEdit& listed, Change change, bool is_idle) const {
    constexpr float likely_bits = 12;
    const auto token = static_cast<unsigned>(listed.token());
    const auto block = static_cast<int>(token / block_size);
    const float before = change.before;
    const float after = is_idle ? before : change.after;
    std::uint32_t& group_maximum = summary_.group_maxima[token / group_size];
    unsigned of_group = 0;
    if (!is_idle) {
      const bool may_raise = rule_.may_raise || rule_.only_allowed;
      of_group = may_raise ? atomicMax(&group_maximum, ordered_bits(after)) : group_maximum;
    }
    const unsigned top_bits = home_.unedited_top;
    if (after != before && ordered_bits(fmaxf(before, after)) >= top_bits) {
      atomicOr(&home_.top_is_stale, 1);
    }
    if (scale_ == 0) return;
    const float row_top = from_ordered_bits(top_bits);
    const float maximum = from_ordered_bits(summary_.block_maxima[block]);
    if (!is_idle) workspace().edited_logits[place] = after;
    const SaturatingWeigher in_block(fmaxf(maximum, -FLT_MAX), scale_);
    add_to_block(block, listed.rank(),
                 quick_weight(in_block, after) - quick_weight(in_block, before));
    const bool is_likely = (row_top - before) * scale_ < likely_bits;
    // The list of candidates will want such a token's edit from the table.
    if (is_likely && !is_idle) prefetch(workspace().pass.scan.row.slot.table + token);
    // A maximum that is left too high misleads the estimate of a nucleus, unless it weighs little.
    const bool misleads = is_likely && ordered_bits(before) >= of_group;
    if (after != before && (after > maximum || before == maximum || misleads)) {
      mark_stale(block, place - listed.rank());
    }
  }

 private:
  /// The edits of a block follow each other, and would queue for the same atomics, so the warp adds
  /// them up first.
  __device__ void add_to_block(int block, int rank, std::uint64_t change) const {
    const int lanes_before = min(rank, lane());
    change = warp_running_sum(change, lane() - lanes_before);
    const bool is_last = __shfl_sync(all_lanes, lanes_before, lane() + 1) == 0;
    if (is_last && change != 0) add_in_halves(summary_.block_sums[block], change);
  }

  __device__ void mark_stale(int block, int first_edit) const {
    const unsigned bit = 1U << block % 32;
    if ((atomicOr(home_.stale_blocks + block / 32, bit) & bit) != 0) return;
    // See `add_in_shared` for `threadIdx.z`.
    home_.listed_tokens()[atomicAdd(&home_.blocks_listed + threadIdx.z, 1)] =
        first_edit * block_count_bound + block;
    prefetch(workspace().pass.scan.row.slot.marked + block * groups_per_block);
  }

  Workspace& home_;
  Summary summary_;
  EditRule rule_;
  float scale_;
};

/// For the workers of the first `ctas` of the cluster, which are a power of two and take turns at a
/// warp's worth of edits. While a thread applies one edit, the logit of its next and the edit after
/// that are on their way. Each warp calls `await_scan` once, before it needs the scan's results.
template <class Await>
__device__ inline void correct_listed(const Corrector& corrector, int ctas,
                                      const Await& await_scan) {
  const ScanDescriptor& scan = workspace().pass.scan;
  const RowSource row = scan.row;
  const int count = scan.listed_count;
  // In a large cluster, the last warps have had no tile to scan.
  int first = ((worker_warps - 1 - warp_index()) * ctas + cluster_rank()) * warp_size;
  if (first >= count) return await_scan();
  const int step = ctas * worker_threads;
  const auto* const items = reinterpret_cast<const uint4*>(scan.listed_edits) + lane();
  // Past the list's end, it is an edit of token 0.
  const auto load = [&](int from) {
    return same_bits<ListedEdit>(from + lane() < count ? __ldcg(items + from) : uint4{});
  };
  ListedEdit next = load(first);
  ListedEdit after_next = load(first + step);
  LoadedLogit next_logit(row, next.token());
#pragma unroll 1
  for (; first < count; first += step) {
    const ListedEdit listed = next;
    const float logit = next_logit.masked(row, listed.token());
    next = after_next;
    after_next = load(first + 2 * step);
    next_logit = {row, next.token()};
    const Corrector::Change change = corrector.change_of(listed, logit);
    if (first < step) await_scan();
    corrector.correct(first + lane(), listed, change, first + lane() >= count);
  }
}

}  // namespace tombola::kernels::cuda
