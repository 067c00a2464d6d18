#pragma once

#include "kernels/cuda/lead_select.cuh"

namespace tombola::kernels::cuda {
namespace lead {

/// Waits for the scan that has begun, and returns the best key that it saw.
__device__ inline Key end_scan() {
  write_once([] { known() = {.list_floor = nan_key}; });
  end_pass(PassKind::scan, true);
  const Key best = best_of_scan();
  write_once([&] { known().scan_best = best; });
  return best;
}

/// With the edits that the last scan had, or deferred.
__device__ __noinline__ inline Key scan_again(float mass_scale, bool edited) {
  write_once([&] {
    pass().scan = ScanOrders::make(pass().scan.row, {.mass_scale = mass_scale, .edited = edited});
    pass().scan.defers_edits = false;
  });
  begin_pass(PassKind::scan, true);
  return end_scan();
}

__device__ __noinline__ inline Found weigh_blocks(Weigher weigher, Goal goal) {
  if (pass().scan.weigher.scale != weigher.scale) scan_again(weigher.scale, true);
  write_once([&] {
    pass().scan.weigher.top = weigher.top;
    pass().goal = goal;
  });
  run_pass(PassKind::weigh_blocks);
  const Found found = workspace().found;
  write_once([&] { known().row_mass = found.total; });
  return found;
}

/// The token of a plain draw, once the crew has found its block.
__device__ inline Token token_found(const Weigher& weigher, std::uint64_t bits) {
  const Goal goal{Goal::Kind::random, bits};
  const Found found = workspace().found;
  const Summary summary = summary_in(workspace());
  std::uint64_t wanted = goal.amount(found.total) - found.before;
  int block = found.index;
  if (const int run = blocks_per_item(size()); run > 1) {
#pragma unroll 1
    for (block *= run;; ++block) {
      const std::uint64_t mass = block_mass(summary, weigher, block);
      if (mass >= wanted) break;
      wanted -= mass;
    }
  }

  const float maximum = from_ordered_bits(summary.block_maxima[block]);
  const Weigher in_block{block_top(maximum), weigher.scale, weigher.lowest};
  const RowSource& row = pass().scan.row;
  const bool plain = row.is_unedited() && is_aligned(row.logits) && maximum < FLT_MAX &&
                     (block + 1) * block_size <= row.size;
  const Octet octet =
      plain ? widen(load_packed(row.logits, row.dtype, block * warp_size + lane()), row.dtype)
            : read_block(block);
  return block * block_size +
         find_in_block(octet, in_block, weigher.weight(maximum), wanted).offset;
}

__device__ __noinline__ inline Token draw_row(Weigher weigher, std::uint64_t bits) {
  weigh_blocks(weigher, {Goal::Kind::random, bits});
  return token_found(weigher, bits);
}

__device__ __noinline__ inline float logit(Token token) {
  const float logit = read_block(token / block_size).at(token % octet_size);
  return __shfl_sync(all_lanes, logit, token % block_size / octet_size);
}

}  // namespace lead

/// Answers the questions of query.hpp on the lead warp, whose lanes all make the same calls. Its
/// state is in shared memory and its arguments go there, since a stack would be slower than either.
/// The row's first scan has ended when it is made. That scan is the edited opening's.
class ClusterRow {
 public:
  __device__ Key open(const Opening& opening) const {
    const ScanOrders& scan = lead::pass().scan;
    if (!opening.edited && !(scan.row.is_unedited() && scan.weigher.scale == opening.mass_scale)) {
      return lead::scan_again(opening.mass_scale, false);
    }
    const Key best = lead::known().scan_best;
    if (!scan.defers_edits || best == nan_key || best == no_key) return best;
    if (lead::known().list_floor != nan_key ||
        lead::gather(lead::floor_for_count(count_before_edits(opening.count)))) {
      if (const Key edited_best = lead::best_in_list(); edited_best != no_key) return edited_best;
    }
    return lead::scan_again(0, true);
  }

  __device__ float logit(Token token) const { return lead::logit(token); }

  __device__ std::uint64_t row_mass(const Weigher& weigher) const {
    const bool known =
        lead::pass().scan.weigher.scale == weigher.scale && lead::known().row_mass != 0;
    return known ? lead::known().row_mass : lead::weigh_blocks(weigher, {}).total;
  }

  __device__ Token draw_row(const Weigher& weigher, std::uint64_t bits) const {
    return lead::draw_row(weigher, bits);
  }

  __device__ Totals totals(const Query& query) const {
    ask(query);
    return lead::totals();
  }

  __device__ Key select(const Query& query, Goal goal) const {
    if (query.order <= Order::id && query.measure <= Measure::weight) {
      if (const Key key = lead::select_if_sorted(query, goal); key != nan_key) return key;
    }
    ask(query);
    return lead::select(goal);
  }

  __device__ Ranked ranked(const Query& query, std::int32_t count) const {
    ask(query);
    return lead::ranked(count);
  }

  __device__ void write_probabilities(const Query& query, std::uint64_t total, float* out) const {
    ask(query);
    write_once([&] {
      lead::pass().goal.value = total;
      lead::pass().probabilities = out;
    });
    run_pass(PassKind::probabilities, true);
  }

 private:
  static __device__ void ask(const Query& query) {
    write_once([&] { lead::pass().query = query; });
  }
};

}  // namespace tombola::kernels::cuda
