#pragma once

// What the first block does after a row's first scan, as the host has planned it: for most rows,
// all the way to the token.
//
// A GPU takes about seven cycles for an instruction that waits for the one before, and several
// times that for a branch. So nothing here is asked for or dispatched.

#include "kernels/cuda/lead_opening.cuh"
#include "kernels/cuda/lead_usual.cuh"

namespace tombola::kernels::cuda {

__device__ inline Summary shared_summary() {
  return Summary::at(summary_memory(), workspace().pass.scan.row.size);
}

__device__ inline bool is_long(int count) { return count > few_capacity && count <= list_capacity; }

/// The crew's side. It meets `lead::take_head_start`.
__device__ inline void run_head_start() {
  using enum HeadStart::Kind;
  Workspace& space = workspace();
  const RowOrders& orders = space.orders;
  const HeadStart start = orders.head_start;
  const HeadStart::Kind kind = start.kind;
  const auto* const maxima = reinterpret_cast<const std::uint32_t*>(summary_memory());
  if (kind == count) {
    run_count_maxima(maxima, orders.scan.row.size, start.count);
  } else if (kind == nucleus) {
    run_survey_nucleus(orders.scan, shared_summary());
  } else if (kind == mass || kind == plain_draw) {
    run_weigh_blocks(orders.scan, shared_summary(), block_warps);
  }
  sync_block();
  if (kind < count) return;
  sync_block();
  const Key floor = space.pass.floor;
  const bool narrows =
      floor != no_key && is_long(run_gather<false>(maxima, floor)) && orders.head_start.is_usual;
  sync_block();
  if (!narrows) return;
  while (true) {
    sync_block();
    if (!space.narrows) return;
    run_common_narrow(space.pass);
    sync_block();
  }
}

namespace lead {

/// What a head start found.
struct Started {
  Key bound = no_key;  ///< As `best_of_scan`.
  Key floor = no_key;  ///< Of the list, if one was gathered.
  Key best = no_key;   ///< In the list.
  std::uint64_t row_mass = 0;
  int count = 0;
  bool gave_up = false;  ///< The list would have been too long.
  Token token = -1;
};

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

/// Has the list gathered, and draws from it if the stages are the usual ones.
__device__ inline void use_first_list(const HeadStart& start, Started& started) {
  Workspace& space = workspace();
  if (lane() == 0) space.pass.floor = started.floor;
  sync_block();
  const Program program = space.orders.input.program;
  const std::uint64_t bits = space.orders.input.random.draw;
  sync_block();
  if (started.floor == no_key) return;
  started.count = space.collected;
  started.best = space.by_order[0];
  const auto list = [&] {
    return FirstList{started.floor, started.best, started.count, started.row_mass};
  };
  if (started.count <= few_capacity) {
    if (start.is_usual) started.token = draw_from_list<true>(list(), start.stages, program, bits);
    return;
  }
  const bool fits = is_long(started.count);
  // After a gap, the first `select` may well ask for a shorter list.
  started.gave_up = !fits && start.kind != HeadStart::Kind::gap;
  started.best = fits ? best_of_long_list() : no_key;
  if (!fits || !start.is_usual) return;
  write_once([&] {
    pass().list_count = started.count;
    space.narrows = true;
  });
  started.token = draw_from_list<false>(list(), start.stages, space.orders.input.program, bits);
  write_once([&] { space.narrows = false; });
  sync_block();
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
    use_first_list(start, started);
    return started;
  }
  if (start.kind == mass || start.kind == plain_draw) {
    const Summary summary = shared_summary();
    run_weigh_blocks(orders.scan, summary, block_warps);
    sync_block();
    const Found found = find_blocks({Goal::Kind::random, orders.input.random.draw});
    started.row_mass = found.total;
    if (start.kind == plain_draw && usable) {
      started.token = token_found(summary, orders.scan.weigher(value_of(started.bound)), found);
    }
    return started;
  }
  sync_block();
  if (start.kind == best_token && usable) started.token = token_of(exact_best(started.bound));
  return started;
}

/// For the general path.
__device__ inline void note(const Started& started) {
  write_once([&] {
    known() = {.scan_best = started.bound,
               .best = started.best,
               .token = started.token,
               .row_mass = started.row_mass,
               .list_floor = nan_key,
               .first_list_failed = started.gave_up};
    if (started.floor != no_key) note_list(started.floor, started.count);
  });
}

}  // namespace lead
}  // namespace tombola::kernels::cuda
