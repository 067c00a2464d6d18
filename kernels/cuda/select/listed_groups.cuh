#pragma once

// How a team finds the groups of a row that are worth reading. It looks at the maxima in listings,
// of which each thread has one in every round.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

template <class Team>
inline constexpr int groups_per_listing = (listing_rounds * Team::threads);

__device__ inline unsigned group_of(Key key) {
  return static_cast<unsigned>(token_of(key)) / group_size;
}

__device__ inline int group_count() {
  return block_count(workspace().pass.scan.row.size) * groups_per_block;
}

/// Calls `write(place, bit)` for each bit of `hits`, with places from `counter`, if they all fit.
template <int capacity, class Write>
__device__ inline void append(unsigned hits, std::int32_t& counter, const Write& write) {
  if (hits == 0) return;
  int first = add_in_shared(counter, __popc(hits));
  int last = first + __popc(hits) - 1;
  if (last >= capacity) return;
    // Finding a bit takes long, so each round finds two. They may be the same.
#pragma unroll 1
  for (; first <= last; ++first, --last) {
    const int highest = highest_bit(hits);
    write(first, highest_bit(hits & -hits));
    write(last, highest);
    hits = hits & (hits - 1) & ~(1U << highest);
  }
}

/// Calls `visit(maximum, round)` for this thread's groups of the listing at `base`. Past the row's
/// end the maximum is 0.
template <class Team, class Visit>
__device__ inline void visit_maxima(const std::uint32_t* maxima, int base, const Visit& visit) {
  const int first = base + static_cast<int>(threadIdx.x);
  const int left = group_count() - first;
#pragma unroll
  for (int i = 0; i < listing_rounds; ++i) {
    visit(i * Team::threads < left ? maxima[first + i * Team::threads] : 0, i);
  }
}

/// A bit for each of those whose maximum reaches `floor`.
template <class Team>
__device__ inline unsigned groups_reaching(const std::uint32_t* maxima, int base, unsigned floor) {
  unsigned hits = 0;
  visit_maxima<Team>(maxima, base, [&](unsigned maximum, int round) {
    if (maximum >= floor) hits |= 1U << round;
  });
  return hits;
}

/// A bit for each of them up to the group `last`.
template <class Team>
__device__ inline unsigned groups_through(int base, int last) {
  const int first = base + static_cast<int>(threadIdx.x);
  return (1U << clamped((last - first + Team::threads) / Team::threads, 0, listing_rounds)) - 1;
}

/// A bit for each of them but those that can only tie with the floor, and lie past its id.
template <class Team>
__device__ __noinline__ unsigned groups_past_ties(const std::uint32_t* maxima, int base,
                                                  Key floor) {
  return groups_reaching<Team>(maxima, base, static_cast<unsigned>(floor >> 32) + 1) |
         groups_through<Team>(base, static_cast<int>(group_of(floor)));
}

/// Adds to `Workspace::listed_groups` those of the `wanted` groups of a listing that may hold a key
/// from `floor` up.
template <class Team>
__device__ inline void list_groups(const std::uint32_t* maxima, int base, Key floor,
                                   unsigned wanted) {
  Workspace& space = workspace();
  unsigned hits = wanted;
  if (token_of(floor) != -1) hits &= groups_past_ties<Team>(maxima, base, floor);
  hits &= groups_reaching<Team>(maxima, base, static_cast<unsigned>(floor >> 32));
  append<groups_per_listing<Team>>(hits, space.groups_listed, [&](int place, int bit) {
    space.listed_groups[place] =
        static_cast<std::uint16_t>(base + threadIdx.x + bit * Team::threads);
  });
}

/// The row's vector at a place among those of the listed groups.
__device__ inline unsigned listed_vec(unsigned place) {
  return workspace().listed_groups[place / lanes_per_group] * lanes_per_group +
         place % lanes_per_group;
}

}  // namespace tombola::kernels::cuda
