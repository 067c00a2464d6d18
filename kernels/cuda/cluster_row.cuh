#pragma once

#include "kernels/cuda/lead_select.cuh"

namespace tombola::kernels::cuda {
namespace lead {

/// Waits for the scan that has begun, and returns the best key that it saw.
__device__ __noinline__ inline Key end_scan() {
  write_once([] { known() = {.list_floor = nan_key}; });
  const int warps = cluster_size() * crew_warps;
  end_pass(PassKind::scan, true);
  Key best = lane() < warps ? workspace().warp_best[lane()] : no_key;
  if (warps > warp_size) {
#pragma unroll
    for (int first = warp_size; first < largest_cluster * crew_warps; first += warp_size) {
      best = larger(best, workspace().warp_best[smaller(first + lane(), warps - 1)]);
    }
  }
  best = warp_max(best);
  if (!(value_of(best) > -infinity)) best = value_of(best) == -infinity ? no_key : nan_key;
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

__device__ __noinline__ inline Token draw_row(Weigher weigher, std::uint64_t bits) {
  const Goal goal{Goal::Kind::random, bits};
  const Found found = weigh_blocks(weigher, goal);
  const Summary summary = summary_in(workspace());
  std::uint64_t wanted = goal.amount(found.total) - found.before;
  int block = found.index;
  if (const int run = blocks_per_item(size()); run > 1) {
    for (block *= run; block_mass(summary, weigher, block) < wanted; ++block) {
      wanted -= block_mass(summary, weigher, block);
    }
  }

  const float maximum = from_ordered_bits(summary.block_maxima[block]);
  const Weigher in_block{block_top(maximum), weigher.scale, weigher.lowest};
  return block * block_size +
         find_in_block(read_block(block), in_block, weigher.weight(maximum), wanted).offset;
}

__device__ __noinline__ inline float logit(Token token) {
  const float logit = read_block(token / block_size).at(token % octet_size);
  return __shfl_sync(all_lanes, logit, token % block_size / octet_size);
}

}  // namespace lead

/// Answers the questions of query.hpp on the lead warp, whose lanes all make the same calls. Its
/// state is in shared memory and its arguments go there, since a stack would be slower than either.
/// The row's first scan has begun when it is made.
class ClusterRow {
 public:
  __device__ Key open(const Opening& opening) const {
    const bool begun = !workspace().opened;
    write_once([] { workspace().opened = true; });
    const ScanOrders& scan = lead::pass().scan;
    if (!begun && scan.row.is_unedited() && scan.weigher.scale == opening.mass_scale) {
      return lead::known().scan_best;
    }
    const Key best =
        begun ? lead::end_scan() : lead::scan_again(opening.mass_scale, opening.edited);
    if (!lead::pass().scan.defers_edits || best == nan_key || best == no_key) return best;
    // Some of the best tokens will turn out to be penalised.
    if (lead::gather(lead::floor_for_count(opening.count + opening.count / 2 + 8))) {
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
      if (const Key key = lead::select_quickly(query, goal); key != nan_key) return key;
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
