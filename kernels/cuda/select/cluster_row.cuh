#pragma once

#include "kernels/cuda/select/leader_opening.cuh"
#include "kernels/cuda/select/leader_race.cuh"
#include "kernels/cuda/select/leader_ranks.cuh"

namespace tombola::kernels::cuda {
namespace leader {

/// The weigher's top is the row's best logit.
__device__ __noinline__ inline Found weigh_blocks(Weigher weigher, Goal goal) {
  if (pass().scan.plain.scale != weigher.scale) scan_again(weigher.scale, true);
  run_pass(PassKind::weigh_blocks);
  const Found found = find_blocks(goal);
  write_once([&] {
    state().mass_scale = weigher.scale;
    state().row_mass = found.total;
  });
  return found;
}

__device__ __noinline__ inline Token draw_row(Weigher weigher, std::uint64_t bits) {
  return token_found(workspace().summary, weigher,
                     weigh_blocks(weigher, {Goal::Kind::random, bits}));
}

__device__ __noinline__ inline Token race_row(Weigher weigher, std::uint64_t bits) {
  if (pass().scan.plain.scale != weigher.scale) scan_again(weigher.scale, true);
  ask_for_whole_row(weigher);
  return token_of(race_blocks(BlockMasses::of_scan, bits));
}

__device__ __noinline__ inline Key try_sorted(KeyRange survivors, Weigher weigher, Order order,
                                              Measure measure, Goal goal) {
  return select_if_sorted(
      {.survivors = survivors, .order = order, .measure = measure, .weigher = weigher}, goal,
      state().list_floor, pass().list_count);
}

__device__ inline float logit(Token token) {
  if (const RowSource& row = pass().scan.row; row.is_unedited()) {
    float logit[1];
    read_unedited_logits(row, {token}, logit);
    return fminf(logit[0], FLT_MAX);
  }
  const float logit = read_block(token / block_size).at(token % vec_size);
  return __shfl_sync(all_lanes, logit, token % block_size / vec_size);
}

}  // namespace leader

/// Answers the questions of query.hpp on the leader warp, whose lanes all make the same calls. Its
/// state is in shared memory and its arguments go there, since a stack would be slower than either.
class ClusterRow {
 public:
  /// `leader::complete_opening` has done the edited opening already.
  __device__ Key open(const Opening& opening) const {
    if (opening.edited || leader::pass().scan.row.is_unedited()) return leader::state().best;
    return leader::scan_again(opening.mass_scale, false);
  }

  __device__ float logit(Token token) const { return leader::logit(token); }

  __device__ std::uint64_t row_mass(const Weigher& weigher) const {
    const RowState& state = leader::state();
    if (state.mass_scale == weigher.scale && state.row_mass != 0) return state.row_mass;
    if (leader::pass().scan.weighs_raw && weigher.scale == raw_opening().mass_scale) {
      return warp_sum(lane() < worker_warps ? workspace().warp_raw_masses[lane()] : 0);
    }
    return leader::weigh_blocks(weigher, {}).total;
  }

  __device__ Token draw_row(const Weigher& weigher, std::uint64_t bits) const {
    return leader::draw_row(weigher, bits);
  }

  __device__ Token race_row(const Weigher& weigher, std::uint64_t bits) const {
    return leader::race_row(weigher, bits);
  }

  __device__ Key race(const Query& query, std::uint64_t bits) const {
    ask(query);
    return leader::race(bits);
  }

  __device__ Totals summarize(const Query& query, std::int32_t* mask) const {
    ask(query);
    if (mask != nullptr) {
      leader::bound_row_pass();
      write_once([&] { leader::pass().mask = mask; });
      run_pass(PassKind::survivor_mask, leader::state().list_floor > query.survivors.last);
    }
    return leader::totals();
  }

  __device__ Totals totals(const Query& query) const {
    ask(query);
    return leader::totals();
  }

  __device__ std::int32_t count(const Query& query) const {
    ask(query);
    return leader::count();
  }

  __device__ Key select(const Query& query, Goal goal) const {
    if (query.order <= Order::id && query.measure <= Measure::weight &&
        leader::state().list_is_sorted) {
      const Key key =
          leader::try_sorted(query.survivors, query.weigher, query.order, query.measure, goal);
      if (key != nan_key) return key;
    }
    ask(query);
    return leader::select(goal);
  }

  __device__ Ranked ranked(const Query& query, std::int32_t count) const {
    ask(query);
    return leader::ranked(count);
  }

  __device__ void write_probabilities(const Query& query, std::uint64_t total, float* out) const {
    ask(query);
    write_once([&] {
      leader::pass().goal.value = total;
      leader::pass().probabilities = out;
    });
    run_pass(PassKind::probabilities, true);
  }

 private:
  static __device__ void ask(const Query& query) {
    write_once([&] { leader::pass().query = query; });
  }
};

}  // namespace tombola::kernels::cuda
