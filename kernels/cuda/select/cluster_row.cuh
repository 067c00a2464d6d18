#pragma once

#include "kernels/cuda/fast/raw_logprobs.cuh"
#include "kernels/cuda/select/leader_opening.cuh"
#include "kernels/cuda/select/leader_race.cuh"
#include "kernels/cuda/select/leader_ranks.cuh"

namespace tombola::kernels::cuda {
namespace leader {

__device__ inline void need_scan_sums(float scale) {
  if (!state().has_scan_sums || pass().scan.scale != scale) scan_again(scale, true);
}

__device__ __noinline__ inline std::uint64_t weigh_row(float scale) {
  need_scan_sums(scale);
  run_pass(PassKind::weigh_blocks);
  return state().row_mass;
}

/// A `PassKind::draw` or a `PassKind::race` over an uncut row. The weigher's top is its best logit.
__device__ __noinline__ inline Token draw_row(PassKind kind, Weigher weigher, std::uint64_t bits) {
  need_scan_sums(weigher.scale);
  write_once([&] {
    pass().query = {.survivors = all_unbanned(), .measure = Measure::weight, .weigher = weigher};
  });
  const Selected selected = run_draw(kind, BlockMasses::of_scan, {Goal::Kind::random, bits});
  if (kind == PassKind::draw) write_once([&] { note_row_mass(weigher.scale, selected.total); });
  return token_of(selected.key);
}

__device__ __noinline__ inline Key try_sorted(KeyRange survivors, Weigher weigher, Order order,
                                              Measure measure, Goal goal) {
  return select_if_sorted(
      {.survivors = survivors, .order = order, .measure = measure, .weigher = weigher}, goal,
      state().list_floor);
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

  __device__ float logit(Token token) const { return read_logit_apart(token); }

  __device__ std::uint64_t row_mass(const Weigher& weigher) const {
    const RowState& state = leader::state();
    if (state.mass_scale == weigher.scale && state.row_mass != 0) return state.row_mass;
    if (workspace().descriptor.fast_path.weighs_raw && weigher.scale == raw_opening().mass_scale) {
      return raw_mass();
    }
    return leader::weigh_row(weigher.scale);
  }

  __device__ Token draw_row(const Weigher& weigher, std::uint64_t bits) const {
    return leader::draw_row(PassKind::draw, weigher, bits);
  }

  __device__ Token race_row(const Weigher& weigher, std::uint64_t bits) const {
    return leader::draw_row(PassKind::race, weigher, bits);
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
