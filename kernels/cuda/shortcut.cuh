#pragma once

// The lead's way for most rows, from the first scan to the token.
//
// After the scan, a row's time goes on fetching instructions: each runs once, and a jump to code
// that has not run costs some 300 cycles. So a row with only common stages takes a short, straight
// path, on which the crew's work is fixed in advance. The stages and the answers are the general
// path's. If the one list does not do, that path starts over, with the scan and the list in hand.

#include "kernels/cuda/cluster_row.cuh"
#include "kernels/stages.hpp"

namespace tombola::kernels::cuda {

/// Answers from what the crew has done unasked, or else notes that it cannot.
class ShortcutRow {
 public:
  __device__ bool failed() const { return failed_; }

  __device__ std::uint64_t row_mass(const Weigher& /*weigher*/) const {
    return workspace().found.total;
  }

  __device__ Token draw_row(const Weigher& weigher, std::uint64_t bits) const {
    return lead::token_found(weigher, bits);
  }

  __device__ Totals totals(const Query& /*query*/) {
    failed_ = true;
    return {};
  }

  __device__ Key select(const Query& query, Goal goal) {
    const Key key = lead::select_if_sorted(query, goal);
    failed_ = failed_ || key == nan_key;
    return key;
  }

 private:
  bool failed_ = false;
};

/// Meets the crew's `open_shortcut`. Returns the best edited key, or `no_key` if that is not known.
__device__ inline Key lead_shortcut_opening(const Shortcut& way, Key scan_best) {
  const bool usable = scan_best != no_key && scan_best != nan_key;
  Key floor = no_key;
  if (usable && way.count > 0) floor = lead::bisect_floor(way.count);
  if (usable && way.gap <= 0) floor = last_key_at(fmaxf(value_of(scan_best) + way.gap, -FLT_MAX));
  lead::prepare_gather(floor != no_key ? floor : nan_key, few_capacity);
  sync_block();
  if (way.lists()) {
    sync_block();
    lead::note_list();
  }
  if (way.weighs) write_once([] { lead::known().row_mass = workspace().found.total; });
  if (!lead::pass().scan.defers_edits) return usable ? scan_best : no_key;
  return lead::known().list_is_sorted ? workspace().by_order[0] : no_key;
}

/// The token, or -1 if the row takes the general path.
__device__ inline Token draw_by_shortcut(Key scan_best) {
  const DrawInput& input = workspace().orders.input;
  const Key best = lead_shortcut_opening(workspace().orders.shortcut, scan_best);
  if (best == no_key) return -1;
  ShortcutRow row;
  Survivors<ShortcutRow> survivors(row, best);
#pragma unroll 1
  for (int i = 0; i < input.program.stage_count && !survivors.only_best(); ++i) {
    apply_common_stage(survivors, input.program.stages[i], input.program);
  }
  const Token token = survivors.draw(input.random.draw);
  return row.failed() ? -1 : token;
}

}  // namespace tombola::kernels::cuda
