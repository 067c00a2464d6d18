// Highway compiles this file once for each instruction set.

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <type_traits>

#include "kernels/cpu/routines.hpp"

#define HWY_COMPILE_ALL_ATTAINABLE
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Newer versions of Highway tell NEON with and without AES apart. The plainer one will do.
#ifdef HWY_NEON_WITHOUT_AES
#define TOMBOLA_NEON HWY_NEON_WITHOUT_AES
#define TOMBOLA_CHOOSE_NEON HWY_CHOOSE_NEON_WITHOUT_AES
#else
#define TOMBOLA_NEON HWY_NEON
#define TOMBOLA_CHOOSE_NEON HWY_CHOOSE_NEON
#endif

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == TOMBOLA_NEON

// Each of these uses the ones before it.
// clang-format off
#include "kernels/cpu/lanes-inl.hpp"
#include "kernels/cpu/read-inl.hpp"
#include "kernels/cpu/answer-inl.hpp"
#include "kernels/cpu/summary-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tombola::kernels::HWY_NAMESPACE {

static_assert(HWY_NATIVE_FMA, "a weight depends on fused multiply-adds");

HWY_FLATTEN void race_words(Race race, std::int32_t first, std::uint32_t* words) {
  write_race_words(race, first, words);
}

const Routines* routines() {
  static constexpr Routines table{scan, widen,  find,  count_reaching, measure,
                                  sum,  totals, split, summarize,      race_words};
  return &table;
}

}  // namespace tombola::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#if HWY_ONCE
namespace tombola::kernels {

const Routines* vector_routines(Isa isa) {
  const auto if_supported = [](std::int64_t target, const Routines* (*routines)()) {
    return routines != nullptr && (hwy::SupportedTargets() & target) != 0 ? routines() : nullptr;
  };
  static const std::array<const Routines*, 4> by_isa{
      nullptr, if_supported(TOMBOLA_NEON, TOMBOLA_CHOOSE_NEON(routines)),
      if_supported(HWY_AVX2, HWY_CHOOSE_AVX2(routines)),
      if_supported(HWY_AVX3, HWY_CHOOSE_AVX3(routines))};
  return by_isa.at(static_cast<std::size_t>(isa));
}

}  // namespace tombola::kernels
#endif
