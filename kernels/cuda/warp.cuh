#pragma once

// Collectives over a full warp. They use `redux`, which is quicker than CUB's 64-bit shuffles.

#include "kernels/stages/query.hpp"

namespace tombola::kernels::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = ~0U;

/// From its own register, which the compiler reads again where it would spill `threadIdx.x % 32`.
__device__ inline int lane() {
  unsigned index;
  asm("mov.u32 %0, %%laneid;" : "=r"(index));
  __builtin_assume(index < warp_size);
  return static_cast<int>(index);
}

/// `threadIdx.x`, read anew, or the compiler would keep it on the stack across calls.
__device__ inline int thread_index() {
  unsigned index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < 1024);
  return static_cast<int>(index);
}

/// The shuffle tells the compiler that all lanes agree, so it need not guard against divergence.
__device__ inline int warp_index() { return __shfl_sync(all_lanes, thread_index() / warp_size, 0); }

__device__ inline int lanes_before(unsigned ballot) {
  return __popc(ballot & ((1U << lane()) - 1));
}

/// The index of the lowest bit that is set.
__device__ inline int lowest_bit(unsigned bits) { return __ffs(static_cast<int>(bits)) - 1; }

/// A word whose lowest `count` bits are set. Any count will do.
__device__ inline unsigned low_bits(int count) { return __funnelshift_lc(~0U, 0, max(count, 0)); }

__device__ inline int highest_bit(unsigned bits) { return 31 - __clz(static_cast<int>(bits)); }

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Returns the counter's old value. The compiler would first sum over the lanes, which takes longer
/// than their queueing. It cannot see that `threadIdx.z` is 0, and so that they share the counter.
__device__ inline int add_in_shared(std::int32_t& counter, int amount) {
  int old;
  asm volatile("atom.shared.add.s32 %0, [%1], %2;"
               : "=r"(old)
               : "r"(shared_address(&counter + threadIdx.z)), "r"(amount)
               : "memory");
  return old;
}

/// One instruction, for estimates.
__device__ inline float quick_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// For values below 2^54.
__device__ inline std::uint64_t warp_sum_narrow(std::uint64_t value) {
  constexpr int bits = 27;
  const auto low = __reduce_add_sync(all_lanes, static_cast<unsigned>(value) & ((1U << bits) - 1));
  const auto high = __reduce_add_sync(all_lanes, static_cast<unsigned>(value >> bits));
  return (std::uint64_t{high} << bits) + low;
}

__device__ inline std::uint64_t warp_sum(std::uint64_t value) {
  constexpr int bits = 54;
  const auto high = __reduce_add_sync(all_lanes, static_cast<unsigned>(value >> bits));
  return (std::uint64_t{high} << bits) + warp_sum_narrow(value & ((std::uint64_t{1} << bits) - 1));
}

__device__ inline Key warp_max(Key key) {
  const auto high = static_cast<unsigned>(key >> 32);
  const unsigned top = __reduce_max_sync(all_lanes, high);
  return (Key{top} << 32) |
         __reduce_max_sync(all_lanes, high == top ? static_cast<unsigned>(key) : 0U);
}

__device__ inline Key warp_min(Key key) { return ~warp_max(~key); }

// These add the value of the lane `distance` before, if there is one from `first_lane` on. The
// shuffle itself says so, which halves the instructions.

__device__ inline void add_from_before(unsigned& value, int distance, int first_lane = 0) {
  asm volatile(
      "{.reg .pred p; .reg .b32 t; shfl.sync.up.b32 t|p, %0, %1, %2, -1; @p add.u32 %0, %0, t;}"
      : "+r"(value)
      : "r"(distance), "r"(first_lane));
}

__device__ inline void add_from_before(float& value, int distance) {
  asm volatile(
      "{.reg .pred p; .reg .f32 t; shfl.sync.up.b32 t|p, %0, %1, 0, -1; @p add.f32 %0, %0, t;}"
      : "+f"(value)
      : "r"(distance));
}

/// The sum over this lane and those before it.
template <class T>
__device__ inline T warp_running_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) add_from_before(value, distance);
  return value;
}

/// The same from `first_lane` on, for values of either sign that are below 2^53 in magnitude. Their
/// two parts are summed apart, so that nothing carries.
__device__ inline std::uint64_t warp_running_sum(std::uint64_t value, int first_lane = 0) {
  constexpr int bits = 27;
  unsigned low = static_cast<unsigned>(value) & ((1U << bits) - 1);
  auto high = static_cast<unsigned>(value >> bits);
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    add_from_before(low, distance, first_lane);
    add_from_before(high, distance, first_lane);
  }
  return std::int64_t{static_cast<int>(high)} * (1 << bits) + low;
}

/// The same for any values.
__device__ inline std::uint64_t warp_running_sum_wide(std::uint64_t value) {
  constexpr int bits = 53;
  const std::uint64_t high = warp_running_sum(static_cast<unsigned>(value >> bits));
  return (high << bits) + warp_running_sum(value & ((std::uint64_t{1} << bits) - 1));
}

/// Turns each lane's few consecutive amounts into running sums over the warp's.
template <class T, int share>
__device__ inline void accumulate(T (&amounts)[share]) {
#pragma unroll
  for (int i = 1; i < share; ++i) amounts[i] += amounts[i - 1];
  const T before = warp_running_sum(amounts[share - 1]) - amounts[share - 1];
#pragma unroll
  for (T& amount : amounts) amount += before;
}

/// The index of the first of those sums that reaches `wanted`, or their number.
template <class T, int share>
__device__ inline int first_reaching(const T (&sums)[share], T wanted) {
  int short_of_it = 0;
#pragma unroll
  for (const T sum : sums) short_of_it += sum >= wanted ? 0 : 1;
  return __reduce_add_sync(all_lanes, short_of_it);
}

__device__ inline void add_to(Totals& totals, const Totals& other) {
  totals.amount += other.amount;
  totals.moment += other.moment;
  totals.first = larger(totals.first, other.first);
  totals.last = smaller(totals.last, other.last);
  totals.count += other.count;
}

__device__ inline Totals warp_totals(const Totals& mine) {
  return {warp_sum(mine.amount), warp_sum(mine.moment), warp_max(mine.first), warp_min(mine.last),
          __reduce_add_sync(all_lanes, mine.count)};
}

// A warp copies an object a word to a lane, and the caller synchronises. `memcpy` would move single
// bytes. The fences keep the compiler from relying on the types.

template <class T>
inline constexpr int words_in = sizeof(T) / sizeof(uint4);

template <class T>
__device__ inline uint4 word_of(const T& object) {
  static_assert(alignof(T) % sizeof(uint4) == 0 && words_in<T> <= warp_size);
  asm volatile("" ::: "memory");
  const uint4 word = reinterpret_cast<const uint4*>(&object)[min(lane(), words_in<T> - 1)];
  asm volatile("" ::: "memory");
  return word;
}

template <class T>
__device__ inline void set_word(T& object, uint4 word) {
  asm volatile("" ::: "memory");
  if (lane() < words_in<T>) reinterpret_cast<uint4*>(&object)[lane()] = word;
  asm volatile("" ::: "memory");
}

}  // namespace tombola::kernels::cuda
