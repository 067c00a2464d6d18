#pragma once

#include "kernels/cuda/select/leader_opening.cuh"
#include "kernels/cuda/select/leader_select.cuh"

namespace tombola::kernels::cuda {
namespace leader {

/// The weigher's top is the row's best logit.
__device__ __noinline__ inline Found weigh_blocks(Weigher weigher, Goal goal) {
  if (pass().scan.plain.scale != weigher.scale) scan_again(weigher.scale, true);
  run_pass(PassKind::weigh_blocks);
  const Found found = find_blocks(goal);
  write_once([&] { state().row_mass = found.total; });
  return found;
}

__device__ __noinline__ inline Token draw_row(Weigher weigher, std::uint64_t bits) {
  return token_found(workspace().summary, weigher,
                     weigh_blocks(weigher, {Goal::Kind::random, bits}));
}

__device__ __noinline__ inline Key try_sorted(KeyRange survivors, Weigher weigher, Order order,
                                              Measure measure, Goal goal) {
  return select_if_sorted(
      {.survivors = survivors, .order = order, .measure = measure, .weigher = weigher}, goal,
      state().list_floor, pass().list_count);
}

__device__ __noinline__ inline float logit(Token token) {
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
    const ScanDescriptor& scan = leader::pass().scan;
    if (opening.edited || (scan.row.is_unedited() && scan.plain.scale == opening.mass_scale)) {
      return leader::state().best;
    }
    return leader::scan_again(opening.mass_scale, false);
  }

  __device__ float logit(Token token) const { return leader::logit(token); }

  __device__ std::uint64_t row_mass(const Weigher& weigher) const {
    const bool known =
        leader::pass().scan.plain.scale == weigher.scale && leader::state().row_mass != 0;
    return known ? leader::state().row_mass : leader::weigh_blocks(weigher, {}).total;
  }

  __device__ Token draw_row(const Weigher& weigher, std::uint64_t bits) const {
    return leader::draw_row(weigher, bits);
  }

  __device__ Totals totals(const Query& query) const {
    ask(query);
    return leader::totals();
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
