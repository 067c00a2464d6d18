#pragma once

// How the leader works from sums over blocks: those of the whole row, or those of a large cut.

#include "kernels/cuda/select/leader_list.cuh"

namespace tombola::kernels::cuda::leader {

struct InBlock {
  int offset;  ///< `block_size` if the block's weights fall short.
  std::uint64_t sum;
};

/// Finds the token at which a block's running weight reaches `wanted`.
__device__ inline InBlock find_in_block(const Vec8& vec, const Weigher& weigher,
                                        std::uint64_t wanted) {
  std::uint64_t sums[vec_size];
#pragma unroll
  for (int i = 0; i < vec_size; ++i) sums[i] = weigher.weight(vec.logits[i]);
  accumulate(sums);
  return {first_reaching(sums, wanted), __shfl_sync(all_lanes, sums[vec_size - 1], warp_size - 1)};
}

/// The least sum of a block whose `scaled_block_sum` reaches `wanted`, as the block's whole sum
/// does.
__device__ inline std::uint64_t unscaled(std::uint64_t wanted, std::uint64_t weight_of_maximum) {
  // The quotient is below 2^49, so a double misses it by far less than 1.
  const auto near =
      static_cast<std::uint64_t>(static_cast<double>(wanted) * static_cast<double>(full_weight) /
                                 static_cast<double>(weight_of_maximum));
  const auto falls_short = [&](std::uint64_t sum) {
    return scaled_block_sum(sum, weight_of_maximum) < wanted ? 1 : 0;
  };
  return near + falls_short(near) + falls_short(near + 1);
}

/// Finds the blocks in which the goal is reached, after `run_weigh_blocks`. `Found::index` counts
/// runs of `blocks_per_item` blocks.
__device__ inline Found find_blocks(Goal goal) {
  const std::uint64_t* const running = workspace().running_masses;
  const bool filled = lane() * warp_size * blocks_per_item(size()) < block_count(size());
  const std::uint64_t mine = filled ? running[(lane() + 1) * warp_size - 1] : 0;
  const std::uint64_t total = warp_sum(mine);
  const std::uint64_t through = warp_running_sum(mine);
  const std::uint64_t wanted = goal.amount(total);
  if (total < wanted) return {total, 0, -1};
  const int stretch = __popc(__ballot_sync(all_lanes, through < wanted));
  const std::uint64_t rest = wanted - __shfl_sync(all_lanes, through - mine, stretch);
  const std::uint64_t* const sums = running + stretch * warp_size;
  const int item = __popc(__ballot_sync(all_lanes, sums[lane()] < rest));
  return {total, rest - (item > 0 ? sums[item - 1] : 0), stretch * warp_size + item};
}

__device__ __noinline__ inline Vec8 read_block(int block) {
  return read_vec(pass().scan.row, block * warp_size + lane());
}

/// The token of a plain draw, given `find_blocks` for its random goal.
__device__ inline Token token_found(const Summary summary, const Weigher& weigher,
                                    const Found& found) {
  std::uint64_t wanted = found.rest;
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
  PackedVec8 packed{};
  if (plain) packed = load_packed(row.logits, row.dtype, block * warp_size + lane());
  wanted = unscaled(wanted, weigher.weight(maximum));  // While the load is on its way.
  const Vec8 vec = plain ? widen(packed, row.dtype) : read_block(block);
  return block * block_size + find_in_block(vec, in_block, wanted).offset;
}

/// Returns the weight of the survivors that rank before the doubtful ones, and lists those, if they
/// fit.
__device__ __noinline__ inline std::uint64_t split_row(KeyRange doubtful) {
  // A few more tokens in doubt let the pass compare values alone.
  doubtful.first = larger(doubtful.first, doubtful.last) | (vec_size - 1);
  write_once([&] {
    pass().query.window = doubtful;
    workspace().collected = 0;
  });
  run_pass(PassKind::split, true);
  std::uint64_t sure = 0;
  for (int warp = lane(); warp < cluster_size() * worker_warps; warp += warp_size) {
    sure += workspace().warp_totals[warp].amount;
  }
  write_once([&] {
    pass().query.window = {};
    pass().list_count = workspace().collected;
    pass().scan.plain.scale = 0;  // The row's own block sums are gone.
    state().list_floor = nan_key;
    state().list_is_sorted = false;
    state().split = {doubtful, pass().query.survivors.first,
                     workspace().collected <= list_capacity ? pass().query.weigher.scale : 0};
  });
  return warp_sum(sure);
}

/// The keys between which the nucleus probably ends, if `left_out` of the row's mass is outside it.
__device__ inline KeyRange sample_bracket(const Buckets& buckets, std::uint64_t left_out) {
  const auto has_bf16_precision = [](float logit) {
    return __float_as_uint(logit) % bf16_gap == 0;
  };
  // Engines often widen a model's bf16 logits to f32.
  const bool breaks_ties =
      pass().scan.row.dtype == DType::bf16 ||
      (has_bf16_precision(lowest_maximum()) && has_bf16_precision(value_of(state().best)));
  write_once([&] {
    pass().breaks_ties = breaks_ties;
    pass().buckets = buckets;
    pass().left_out = static_cast<float>(left_out) / full_weight;
    workspace().bracket = {-1, Buckets::most - 1};
  });
  run_pass(PassKind::sample, true);
  const Bracket bracket = workspace().bracket;
  const int inside = smaller(bracket.inside, bracket.ended - 1);
  const KeyRange doubtful{inside < 0 ? nan_key : last_sampled_in(pass(), inside) - 1,
                          last_sampled_in(pass(), bracket.ended)};
  return overlap(doubtful, pass().query.survivors);
}

/// The same for a row whose maxima all tie, on the guess that its mass is spread evenly over the
/// ids.
__device__ inline KeyRange tied_bracket(std::uint64_t goal) {
  constexpr int doubt = few_capacity / 2 - 1;
  const float top = value_of(state().best);
  const float share = __fdividef(static_cast<float>(goal), static_cast<float>(state().row_mass));
  const auto last = static_cast<int>(share * static_cast<float>(size()));
  return overlap({make_key(top, max(last - doubt, 0)), make_key(top, last + doubt)},
                 pass().query.survivors);
}

/// Whether the last split's sums and list add up to the query's survivors.
__device__ inline bool split_serves() {
  const Query& query = pass().query;
  const RowSplit& split = state().split;
  return split.scale == query.weigher.scale && split.best == query.survivors.first &&
         split.doubtful.contains(query.survivors.last);
}

/// Makes a split that serves the query.
__device__ inline void split_at_last_survivor() {
  const Key last = pass().query.survivors.last;
  split_row({last, last});
}

/// Answers a query of weights in id order from the block sums of a split.
__device__ __noinline__ inline Key select_from_split(Goal goal) {
  const Query& query = pass().query;
  if (!split_serves()) split_at_last_survivor();
  write_once([&] { pass().goal = goal; });
  run_pass(PassKind::weigh_split);
  const Found found = workspace().found;
  if (found.index < 0) return no_key;
  std::uint64_t wanted = found.rest;
#pragma unroll 1
  for (int block = found.index * blocks_per_item(size());; ++block) {
    Vec8 vec = read_block(block);
#pragma unroll
    for (int i = 0; i < vec_size; ++i) {
      const Key key = make_key(vec.logits[i], block * block_size + lane() * vec_size + i);
      if (!query.survivors.contains(key)) vec.logits[i] = -infinity;
    }
    const InBlock place = find_in_block(vec, query.weigher, wanted);
    if (place.offset < block_size) return make_key(0, block * block_size + place.offset);
    wanted -= place.sum;
  }
}

}  // namespace tombola::kernels::cuda::leader
