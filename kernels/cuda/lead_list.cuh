#pragma once

// How the lead makes a list that holds enough of the best tokens, and no more than it must.

#include "kernels/cuda/crew.cuh"

namespace tombola::kernels::cuda::lead {

__device__ inline Pass& pass() { return workspace().pass; }
__device__ inline Knowledge& known() { return workspace().known; }
__device__ inline int size() { return pass().scan.row.size; }
__device__ inline int group_count() { return block_count(size()) * groups_per_block; }

/// The lowest group maximum that is no ban.
__device__ __noinline__ inline float lowest_maximum() {
  unsigned lowest = ~0U;
  for (int warp = lane(); warp < cluster_size() * crew_warps; warp += warp_size) {
    lowest = min(lowest, workspace().warp_lowest[warp]);
  }
  return from_ordered_bits(__reduce_min_sync(all_lanes, lowest));
}

/// The keys from `first` down by `depth`. If the maxima all tie, the ids are what matters.
__device__ inline KeyRange extent_below(Key first, float lowest, float depth) {
  const float top = value_of(first);
  return {first,
          top == lowest ? make_key(top, size() - 1) : last_key_at(top - clamped(depth, 0.F, 56.F))};
}

/// About as many groups as hold this many of the best tokens.
__device__ inline int groups_holding(float tokens) {
  const auto groups = static_cast<float>(group_count());
  return static_cast<int>(groups * (1 - __expf(__fdividef(-tokens, groups)))) + 1;
}

__device__ inline int most_useful_groups() { return groups_holding(0.9F * list_capacity); }

/// `no_key` if the maxima do not reach what is wanted within the length of a list.
__device__ __noinline__ inline Key estimate_floor(Wanted wanted) {
  const Key best = known().scan_best;
  const float lowest = lowest_maximum();
  const Buckets buckets(extent_below(best, lowest, value_of(best) - lowest));
  write_once([&] {
    pass().wanted = wanted;
    pass().buckets = buckets;
    pass().floor = known().list_floor;
  });
  run_pass(PassKind::estimate);
  const Found found = workspace().found;
  if (found.index < 0) return no_key;
  const bool too_many = wanted.mass != 0 && static_cast<int>(found.total) > most_useful_groups();
  return too_many ? no_key : buckets.last_of(found.index);
}

/// For a small count, bisects over 256 maxima in the lead's own registers. `no_key` if they are too
/// few or too tied to give a floor with about that many above it.
__device__ inline Key bisect_floor(int count) {
  const Summary summary = summary_in(workspace());
  const bool of_blocks = block_count(size()) >= 256;
  const auto* const maxima =
      reinterpret_cast<const uint4*>(of_blocks ? summary.block_maxima : summary.group_maxima);
  // Maxima that are left out only make the floor a little low.
  const int fours = (of_blocks ? block_count(size()) : group_count()) / 4;
  uint4 halves[2] = {};
#pragma unroll 1
  for (int first = lane(); first < fours; first += 2 * warp_size) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint4 four = first + i * warp_size < fours ? maxima[first + i * warp_size] : uint4{};
      halves[i] = {max(halves[i].x, four.x), max(halves[i].y, four.y), max(halves[i].z, four.z),
                   max(halves[i].w, four.w)};
    }
  }
  const auto [left, right] = halves;
  const unsigned mine[] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
  // At least 128 maxima reach the lowest of these.
  const unsigned lowest = min(min(max(left.x, right.x), max(left.y, right.y)),
                              min(max(left.z, right.z), max(left.w, right.w)));
  float high = value_of(known().scan_best);
  float low = fmaxf(from_ordered_bits(__reduce_min_sync(all_lanes, lowest)), high - 64);
  Key floor = no_key;
#pragma unroll 1
  for (int step = 0; step < 9; ++step) {
    // Counts grow quickly towards the low end, so that is where the floor usually is.
    const float middle = fmaf(0.3F, high - low, low);
    const unsigned bits = ordered_bits(middle);
    int above = 0;
#pragma unroll
    for (const unsigned maximum : mine) above += maximum >= bits ? 1 : 0;
    above = __reduce_add_sync(all_lanes, above);
    (above < count ? high : low) = middle;
    if (above >= count && above <= 3 * count) floor = Key{bits} << 32;
    if (above >= count && above <= count + count / 4 + 4) break;
  }
  return floor;
}

/// `no_key` if the list cannot hold that many.
__device__ __noinline__ inline Key floor_for_count(std::int32_t count) {
  if (count > list_capacity) return no_key;
  // Where the best tokens lie side by side, the maxima of blocks give far too many.
  const Key floor =
      count <= few_capacity && known().crowded_at == no_key ? bisect_floor(count) : no_key;
  return floor != no_key ? floor : estimate_floor({.maxima = smaller(count, most_useful_groups())});
}

/// For a goal that is a share of the row's mass, of which the list holds `listed`.
__device__ __noinline__ inline Key floor_for_mass(std::uint64_t goal, std::uint64_t listed) {
  constexpr float unit = 1.0F / full_weight;
  const Weigher weigher = pass().query.weigher;
  const float missing = static_cast<float>(goal - listed) * unit;
  const float heaviest = exp2f((value_of(known().list_floor) - weigher.top) * weigher.scale);
  if (missing > heaviest * list_capacity) return no_key;
  const float row_mass = static_cast<float>(known().row_mass) * unit;
  const float margin = 0.08F * static_cast<float>(known().row_mass - goal) * unit;
  return estimate_floor(
      {.maxima = 1, .mass = missing + margin, .inverse_row_mass = __fdividef(1, row_mass)});
}

__device__ inline void prepare_gather(Key floor, int most_groups) {
  write_once([&] {
    pass().floor = floor;
    pass().most_groups = most_groups;
    workspace().collected = 0;
    workspace().groups_listed = 0;
  });
}

/// After a gather.
__device__ inline void note_list() {
  write_once([] {
    const int count = workspace().collected;
    pass().list_count = count;
    known().list_floor = count <= list_capacity ? pass().floor : nan_key;
    known().list_is_sorted = count <= few_capacity && pass().floor != nan_key;
    known().split.scale = 0;
  });
}

/// Makes the list hold every token from `floor` up, if they fit.
__device__ __noinline__ inline bool gather(Key floor) {
  floor = larger(floor, last_key_at(-FLT_MAX));
  if (floor <= known().crowded_at) return false;
  // A row that is longer than the list hardly ever fits once nearly all of its groups are in.
  const int most = smaller(group_count() * 7 / 8, list_capacity);
  prepare_gather(floor, size() > list_capacity ? most : list_capacity);
  run_pass(PassKind::gather);
  note_list();
  if (known().list_floor != nan_key) return true;
  write_once([&] { known().crowded_at = floor; });
  return false;
}

/// Whether the list holds, or can be made to hold, all the tokens of the pass's query.
__device__ inline bool cover() {
  const Key last = pass().query.survivors.last;
  return known().list_floor <= last || gather(last);
}

/// `no_key` if it has only holes.
__device__ inline Key best_in_list() {
  if (known().list_is_sorted) return workspace().by_order[0];
  Key best = no_key;
  for (int i = lane(); i < pass().list_count; i += warp_size)
    best = larger(best, workspace().list[i]);
  return warp_max(best);
}

}  // namespace tombola::kernels::cuda::lead
