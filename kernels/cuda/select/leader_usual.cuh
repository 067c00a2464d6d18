#pragma once

// The usual stages on a fast path's list. They and their answers are those of the general path,
// which starts over, with the scan and the list in hand, if the list does not do.

#include "kernels/cuda/select/leader_narrow.cuh"
#include "kernels/cuda/select/leader_race.cuh"
#include "kernels/stages/stages.hpp"

namespace tombola::kernels::cuda {
namespace leader {

struct FirstList {
  Key floor;
  Key best;
  int count;
  std::uint64_t row_mass;
};

/// Starts the workers, who are in `serve_usual_stages`, on a pass over a long list.
__device__ inline void begin_usual_pass(PassKind kind) {
  if (lane() == 0) workspace().usual_pass = kind;
  sync_cta();
}

/// Answers from the list, or else notes that it cannot.
template <bool sorted>
class ListedRow {
 public:
  __device__ explicit ListedRow(const FirstList& list)
      : list_(list), failed_(list.best == no_key) {}

  __device__ bool failed() const { return failed_; }

  __device__ std::uint64_t row_mass(const Weigher& /*weigher*/) {
    failed_ |= list_.row_mass == 0;
    return list_.row_mass;
  }

  __device__ Token draw_row(const Weigher& /*weigher*/, std::uint64_t /*bits*/) {
    failed_ = true;
    return 0;
  }

  __device__ Totals totals(const Query& /*query*/) {
    failed_ = true;
    return {};
  }

  __device__ Key select(const Query& query, Goal goal) {
    const Key key = sorted ? select_if_sorted(query, goal, list_.floor, list_.count)
                           : select_by_narrowing(query, goal);
    failed_ |= key == nan_key;
    return key;
  }

  /// The gumbel draw among the survivors of a cut row. Returns the token, or -1.
  __device__ Token race(const Query& query, std::uint64_t bits) const {
    if (failed_ || list_.floor > query.survivors.last) return -1;
    write_once([&] { pass().query = query; });
    if (sorted) return token_of(race_sorted(list_.count, bits));
    prepare_race(BlockMasses::of_list, bits);
    begin_usual_pass(PassKind::race);
    sync_cta();
    return token_of(race_in_winning_block(bits));
  }

 private:
  __device__ Key select_by_narrowing(const Query& query, Goal goal) const {
    const bool covered = list_.floor <= query.survivors.last;
    if (failed_ || !is_common(query) || !(covered || asks_for_prefix(query, goal))) return nan_key;
    write_once([&] { pass().query = query; });
    const KeyRange extent = likely_extent(query, goal, list_.best, list_.floor);
    const Key key = narrow_list(goal, extent, [] { begin_usual_pass(PassKind::narrow); }).key;
    return key != no_key || covered ? key : nan_key;
  }

  FirstList list_;
  bool failed_;
};

/// `stages` has a bit for each of `usual_stages` that the row has. Returns the token, or -1.
template <bool sorted>
__device__ inline Token draw_from_list(const FirstList& list, unsigned stages,
                                       const Program& program, std::uint64_t bits) {
  constexpr auto order = usual_stages;
  ListedRow<sorted> row(list);
  Survivors<ListedRow<sorted>> survivors(row, list.best);
#pragma unroll
  for (std::size_t i = 0; i < order.size(); ++i) {
    if ((stages >> i & 1) != 0) apply_common_stage(survivors, order[i], program);
  }
  if (__builtin_expect(program.gumbel && !survivors.only_best(), 0)) {
    return survivors.whole_row() ? -1 : row.race(survivors.query(Measure::weight), bits);
  }
  const Token token = survivors.draw(bits);
  return row.failed() ? -1 : token;
}

/// The same for a list that is not sorted, with the help of `serve_usual_stages`.
__device__ inline Token draw_from_long_list(const FirstList& list, unsigned stages,
                                            const Program& program, std::uint64_t bits) {
  write_once([&] { pass().list_count = list.count; });
  const Token token = draw_from_list<false>(list, stages, program, bits);
  begin_usual_pass(PassKind::finish);
  return token;
}

}  // namespace leader

/// The workers' side of `leader::draw_from_long_list`.
__device__ inline void serve_usual_stages() {
  while (true) {
    sync_cta();
    const PassKind kind = workspace().usual_pass;
    if (kind == PassKind::finish) return;
    if (kind == PassKind::narrow) {
      run_common_narrow(workspace().pass);
    } else {
      run_race_blocks(BlockMasses::of_list, workspace().pass.goal.value);
      sync_cta();
    }
  }
}

}  // namespace tombola::kernels::cuda
