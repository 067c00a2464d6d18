#pragma once

// When work is worth a message. Waking a sampler costs the sender some 5 µs, and the sampler
// starts 50 to 110 µs later. No choice made here changes a token.

#include <algorithm>
#include <cstdint>

#include "kernels/stages/program.hpp"

namespace tombola::actors::costs {

/// Each sampler called into a step must have this much to do.
inline constexpr std::int64_t work_per_sampler_ns = 80'000;

/// A posted row that takes this long goes to a sampler, even if it is the step's only row.
inline constexpr std::int64_t heavy_row_ns = 250'000;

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

/// A guess for a row, until its sequence has a measurement. Weighing every token is the slow part,
/// unless a long list of logprobs has to be sorted.
inline std::int64_t first_draw_ns(const kernels::Program& program) {
  const bool weighs_all = program.opening.mass_scale != 0 || program.top_logprobs >= 0;
  return 200 + std::int64_t{program.vocabulary_size} * (weighs_all ? 6 : 1) / 8 +
         std::int64_t{std::max(program.top_logprobs, 0)} * 60;
}

/// Adds up the rows of a step in which the caller draws too.
class StepWork {
 public:
  /// Returns whether these rows are the longest so far.
  bool add(std::int64_t row_ns, std::int64_t rows = 1) {
    rows_ += rows;
    total_ns_ += rows * row_ns;
    const bool is_longest = row_ns > longest_ns_;
    longest_ns_ = std::max(longest_ns_, row_ns);
    return is_longest;
  }

  /// How many samplers to call. The step takes as long as its longest row in any case.
  std::int32_t samplers(std::int32_t workers) const {
    const std::int64_t paid_for = (total_ns_ - longest_ns_) / work_per_sampler_ns;
    return static_cast<std::int32_t>(
        std::max<std::int64_t>(0, std::min({paid_for, std::int64_t{workers}, rows_ - 1})));
  }

 private:
  std::int64_t rows_ = 0;
  std::int64_t total_ns_ = 0;
  std::int64_t longest_ns_ = 0;
};

}  // namespace tombola::actors::costs
