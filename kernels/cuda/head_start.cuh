#pragma once

// What the first block does after a row's first scan, as the host has planned it: for most rows,
// all the way to the token.
//
// A GPU takes about ten cycles for an instruction that waits for the one before, and several times
// that for a branch. So nothing here is asked for or dispatched. The stages and their answers are
// those of the general path, which starts over with the scan and the list if these do not do.

#include "kernels/cuda/lead_opening.cuh"
#include "kernels/cuda/lead_sorted.cuh"
#include "kernels/stages.hpp"

namespace tombola::kernels::cuda {

__device__ inline Summary shared_summary() {
  return Summary::at(summary_memory(), workspace().pass.scan.row.size);
}

/// The crew's side. It meets `lead::take_head_start`.
__device__ inline void run_head_start() {
  using enum HeadStart::Kind;
  const RowOrders& orders = workspace().orders;
  const HeadStart start = orders.head_start;
  const auto* const maxima = reinterpret_cast<const std::uint32_t*>(summary_memory());
  if (start.kind == count) {
    run_count_maxima(maxima, orders.scan.row.size, start.count);
  } else if (start.kind == nucleus) {
    run_survey_nucleus(orders.scan, shared_summary());
  } else if (start.kind == mass || start.kind == plain_draw) {
    run_weigh_blocks(orders.scan, shared_summary(), {Goal::Kind::random, orders.input.random.draw});
  }
  sync_block();
  if (start.kind < count) return;
  sync_block();
  if (const Key floor = workspace().pass.floor; floor != no_key) run_gather<false>(maxima, floor);
  sync_block();
}

namespace lead {

/// What a head start found.
struct Started {
  Key bound = no_key;  ///< As `best_of_scan`.
  Key floor = no_key;  ///< Of the list, if one was gathered.
  std::uint64_t row_mass = 0;
  bool gave_up = false;  ///< The list would have been too long.
  Token token = -1;
};

/// Answers from the sorted list, or else notes that it cannot.
class ListedRow {
 public:
  __device__ ListedRow(const Started& started, int count)
      : floor_(started.floor), row_mass_(started.row_mass), count_(count) {}

  __device__ bool failed() const { return failed_; }
  __device__ std::uint64_t row_mass(const Weigher& /*weigher*/) const { return row_mass_; }

  __device__ Token draw_row(const Weigher& /*weigher*/, std::uint64_t /*bits*/) {
    failed_ = true;
    return 0;
  }

  __device__ Totals totals(const Query& /*query*/) {
    failed_ = true;
    return {};
  }

  __device__ Key select(const Query& query, Goal goal) {
    const Key key = select_if_sorted(query, goal, floor_, count_);
    failed_ |= key == nan_key;
    return key;
  }

 private:
  Key floor_;
  std::uint64_t row_mass_;
  int count_;
  bool failed_ = false;
};

/// The token, or -1 if the sorted list does not do.
__device__ inline Token draw_from_list(const Started& started, unsigned stages) {
  constexpr auto order = usual_stages;
  const DrawInput& input = workspace().orders.input;
  const Key best = workspace().by_order[0];
  ListedRow row(started, workspace().collected);
  Survivors<ListedRow> survivors(row, best);
#pragma unroll
  for (std::size_t i = 0; i < order.size(); ++i) {
    if ((stages >> i & 1) != 0 && !survivors.only_best()) {
      apply_common_stage(survivors, order[i], input.program);
    }
  }
  const Token token = survivors.draw(input.random.draw);
  return row.failed() || best == no_key ? -1 : token;
}

/// Sets the floor of the first list, and on the way the row's mass if that is needed for it.
__device__ inline void choose_first_floor(const HeadStart& start, Started& started) {
  Workspace& space = workspace();
  const float top = value_of(started.bound);
  if (start.kind == HeadStart::Kind::count) {
    const float lowest = lowest_maximum();
    const Depths depths = depths_of_maxima(top, lowest);
    sync_block();
    const Key floor = floor_of_counted(depths, min(start.count, start.most_groups));
    started.gave_up = start.count > list_capacity;
    started.floor = started.gave_up || top == lowest ? no_key : floor;
  } else if (start.kind == HeadStart::Kind::gap) {
    started.floor = last_key_at(fmaxf(top + start.bound, -FLT_MAX));
    sync_block();
  } else {
    run_survey_nucleus(space.orders.scan, shared_summary());
    sync_block();
    started.row_mass = warp_sum(lane() < block_warps ? space.warp_sums[lane()] : 0);
    started.floor = floor_of_nucleus(space.orders.scan.weigher(top), started.row_mass, start.bound,
                                     start.most_groups);
    started.gave_up = started.floor == no_key;
  }
}

__device__ inline Started take_head_start() {
  using enum HeadStart::Kind;
  Workspace& space = workspace();
  const RowOrders& orders = space.orders;
  const HeadStart start = orders.head_start;
  Started started{.bound = best_of_scan()};
  const bool usable = started.bound != no_key && started.bound != nan_key;
  if (start.kind >= count) {
    choose_first_floor(start, started);
    started.floor = usable ? started.floor : no_key;
    if (lane() == 0) space.pass.floor = started.floor;
    sync_block();
    sync_block();
    if (start.is_usual && started.floor != no_key && space.collected <= few_capacity) {
      started.token = draw_from_list(started, start.stages);
    }
    return started;
  }
  sync_block();
  if (start.kind == mass || start.kind == plain_draw) started.row_mass = space.found.total;
  if (start.kind == plain_draw && usable) {
    started.token = token_found(shared_summary(), orders.scan.weigher(value_of(started.bound)),
                                orders.input.random.draw);
  }
  if (start.kind == best_token && usable) started.token = token_of(exact_best(started.bound));
  return started;
}

/// For the general path.
__device__ inline void note(const Started& started) {
  const bool gathered = started.floor != no_key;
  const int count = workspace().collected;
  write_once([&] {
    known() = {.scan_best = started.bound,
               .token = started.token,
               .row_mass = started.row_mass,
               .list_floor = nan_key,
               .first_list_failed = started.gave_up || (gathered && count > list_capacity)};
    if (gathered) note_list(started.floor, count);
  });
  if (!gathered || count > list_capacity) return;
  const Key best = best_in_list();
  write_once([&] { known().best = best; });
}

}  // namespace lead
}  // namespace tombola::kernels::cuda
