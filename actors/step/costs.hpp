#pragma once

// When work is worth a message. Waking a sampler costs the sender some 5 µs, and the sampler
// starts 50 to 110 µs later. No choice made here changes a token.

#include <algorithm>
#include <cstdint>

namespace tombola::actors::costs {

/// Each sampler called into a step must have this much to do.
inline constexpr std::int64_t work_per_sampler_ns = 80'000;

/// Cheaper than moving the sequence at all, so made by whoever drew the token.
inline constexpr std::int64_t trivial_plan_ns = 1'000;

/// A step's plans stay on the caller's thread if together they cost no more than a wake-up.
inline constexpr std::int64_t inline_plans_ns = 8'000;

/// A plan that is sooner made than waited for, when a row needs it and no sampler has begun.
inline constexpr std::int64_t claimable_plan_ns = 50'000;

/// How long to spin for rows and plans that samplers have begun. Sleeping would add a wake-up to
/// the step.
inline constexpr std::int64_t spin_ns = 300'000;

/// A request with more tokens or list entries than this is admitted by a preprocessor.
inline constexpr std::size_t inline_admission_items = 128;

/// A guess for a row, until its sequence has a measurement. Weighing every token is the slow part.
inline std::int64_t first_draw_ns(std::int32_t vocabulary_size, bool weighs_all) {
  return 200 + std::int64_t{vocabulary_size} * (weighs_all ? 6 : 1) / 8;
}

/// How many samplers to call. The caller would draw the longest row itself in any case.
inline std::int32_t samplers_for(std::int64_t total_ns, std::int64_t longest_ns, std::size_t rows,
                                 std::int32_t free_workers) {
  const std::int64_t paid_for = (total_ns - longest_ns) / work_per_sampler_ns;
  const std::int64_t most =
      std::min<std::int64_t>(free_workers, static_cast<std::int64_t>(rows) - 1);
  return static_cast<std::int32_t>(std::max<std::int64_t>(0, std::min(paid_for, most)));
}

}  // namespace tombola::actors::costs
