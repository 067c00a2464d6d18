#pragma once

// How a CTA's workers find the groups of a row that are worth reading. They look at the maxima in
// listings of `groups_per_listing`, of which each thread has one in every round.

#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

__device__ inline unsigned group_of(Key key) {
  return static_cast<unsigned>(token_of(key)) / group_size;
}

/// Calls `write(place, bit)` for each bit of `hits`, with places from `counter`, if they all fit.
template <int capacity, class Write>
__device__ inline void append(unsigned hits, std::int32_t& counter, const Write& write) {
  if (hits == 0) return;
  int place = add_in_shared(counter, __popc(hits));
  if (place + __popc(hits) > capacity) return;
#pragma unroll 1
  do {
    const int bit = highest_bit(hits);
    write(place++, bit);
    hits ^= 1U << bit;
  } while (hits != 0);
}

/// A bit for each of this thread's groups of one listing whose maximum reaches `floor`.
__device__ inline unsigned groups_reaching(const std::uint32_t* maxima, unsigned floor) {
  unsigned hits = 0;
#pragma unroll
  for (int i = 0; i < listing_rounds; ++i) {
    if (maxima[threadIdx.x + i * worker_threads] >= floor) hits |= 1U << i;
  }
  return hits;
}

/// A bit for each of this thread's groups of the listing at `base`, up to the group `last`.
__device__ inline unsigned groups_through(int base, int last) {
  const int first = base + static_cast<int>(threadIdx.x);
  return (1U << clamped((last - first + worker_threads) / worker_threads, 0, listing_rounds)) - 1;
}

/// Adds to `Workspace::listed_groups` those of the `wanted` groups of a listing that may hold a key
/// from `floor` up. Unless `any_floor`, the floor takes in all the tokens of its value.
template <bool any_floor>
__device__ inline void list_groups(const std::uint32_t* maxima, int base, Key floor,
                                   unsigned wanted) {
  Workspace& space = workspace();
  const auto floor_bits = static_cast<unsigned>(floor >> 32);
  unsigned hits = wanted & groups_reaching(maxima + base, floor_bits);
  if (any_floor) {
    // Past the floor's own id, a tie is not enough.
    hits &= groups_reaching(maxima + base, floor_bits + 1) |
            groups_through(base, static_cast<int>(group_of(floor)));
  }
  append<groups_per_listing>(hits, space.groups_listed, [&](int place, int bit) {
    space.listed_groups[place] =
        static_cast<std::uint16_t>(base + threadIdx.x + bit * worker_threads);
  });
}

/// The row's vector at a place among those of the listed groups.
__device__ inline unsigned listed_vec(unsigned place) {
  return workspace().listed_groups[place / lanes_per_group] * lanes_per_group +
         place % lanes_per_group;
}

}  // namespace tombola::kernels::cuda
