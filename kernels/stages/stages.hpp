#pragma once

// Every stage, written once for the CPU and the GPU. docs/parameters.md has the rules.

#include "kernels/stages/draw_input.hpp"
#include "kernels/stages/dynamic_temperature.hpp"
#include "kernels/stages/survivors.hpp"

namespace tombola::kernels {

/// Keeps the tokens with p / p_max >= `ratio`.
template <class Row>
TOMBOLA_SHARED void keep_ratio(Survivors<Row>& survivors, double ratio) {
  survivors.keep_until(survivors.key_at_ratio(narrowed(portable_log2(ratio))));
}

/// A scale of 0 is greedy.
template <class Row>
TOMBOLA_SHARED void apply_scale(Survivors<Row>& survivors, float scale) {
  if (scale == 0) {
    survivors.keep_until(survivors.best());
  } else {
    survivors.set_scale(scale);
  }
}

template <class Row>
TOMBOLA_SHARED Key key_at_top_p(const Survivors<Row>& survivors, const Program& program) {
  Goal goal{Goal::Kind::share, program.top_p};
  if (survivors.whole_row()) goal = {.value = goal.amount(survivors.mass())};
  return survivors.row().select(survivors.query(Measure::weight), goal);
}

/// Top-n-sigma's first unit suits the widest row.
inline constexpr float coarse_inverse_unit = 0x1p20F / ban_distance;

/// Whether the logits lie so close together that they need a finer one.
TOMBOLA_SHARED bool needs_finer_unit(const Query& spread, const Totals& totals) {
  return spread.weigher.top - value_of(totals.last) < 1;
}

/// The bound of the tokens within `sigmas` standard deviations of the best.
TOMBOLA_SHARED Key key_at_sigmas(const Query& spread, const Totals& totals, float sigmas) {
  const double mean = static_cast<double>(totals.amount) * 0x1p-20 / totals.count;
  const double variance = static_cast<double>(totals.moment) / totals.count - mean * mean;
  const double sigma = std::sqrt(larger(variance, 0.0)) / spread.inverse_unit;
  return last_key_at(narrowed(spread.weigher.top - sigmas * sigma));
}

template <class Row>
TOMBOLA_SHARED_COLD void apply_top_n_sigma(Survivors<Row>& survivors, const Program& program) {
  Query query = survivors.query(Measure::spread);
  query.inverse_unit = coarse_inverse_unit;
  Totals totals = survivors.row().totals(query);
  if (needs_finer_unit(query, totals)) {
    query.inverse_unit = 0x1p20F / larger(query.weigher.top - value_of(totals.last), 0x1p-60F);
    totals = survivors.row().totals(query);
  }
  survivors.keep_until(key_at_sigmas(query, totals, program.top_n_sigma));
}

/// The float furthest from `inside`, towards the infinity `outside`, that is within `radius` of it.
/// It is searched for because centre + radius may round to either side of it.
TOMBOLA_SHARED_COLD float edge_of(float inside, float outside, float radius) {
  const float centre = inside;
  std::int64_t near = ordered_bits(inside);
  std::int64_t far = ordered_bits(outside);
  const auto test = [&](std::int64_t bits) {
    const float value = from_ordered_bits(static_cast<std::uint32_t>(bits));
    (std::fabs(value - centre) <= radius ? near : far) = bits;
  };
  // It mostly lies between these two, which leaves few steps.
  const float slack = std::fabs(centre) * 0x1p-22F + radius * 0x1p-22F;
  test(ordered_bits(centre + std::copysign(larger(radius - slack, 0.F), outside)));
  test(ordered_bits(centre + std::copysign(radius + slack, outside)));
  while (far - near > 1 || near - far > 1) test((near + far) / 2);
  return from_ordered_bits(static_cast<std::uint32_t>(near));
}

/// The mean logit. abs(-ln p - H) is a logit's distance from it, over the temperature.
TOMBOLA_SHARED float typical_centre(const Weigher& weigher, double mean_gap_bits) {
  return narrowed(weigher.top - mean_gap_bits / weigher.scale);
}

template <class Row>
TOMBOLA_SHARED_COLD void apply_typical(Survivors<Row>& survivors, const Program& program) {
  Query query = survivors.query(Measure::weight, Order::nearest);
  query.centre = typical_centre(survivors.weigher(), survivors.entropy().mean_gap_bits);
  Key last = survivors.row().select(query, {Goal::Kind::share, program.typical_p});
  if (program.min_keep > 1) {
    query.measure = Measure::count;
    const Goal floor{.value = static_cast<std::uint64_t>(program.min_keep)};
    last = smaller(last, survivors.row().select(query, floor));
  }
  if (last == no_key) return;

  const float radius = -value_of(last);
  survivors.keep_until(last_key_at(edge_of(query.centre, -infinity, radius)));
  const Key first = first_key_at(edge_of(query.centre, infinity, radius));
  if (first >= survivors.best()) return;
  query = survivors.query(Measure::count);
  query.survivors.first = first;
  survivors.keep_from(survivors.row().select(query, Goal{.value = 1}));
}

template <class Row>
TOMBOLA_SHARED_COLD void apply_eta(Survivors<Row>& survivors, const Program& program) {
  const Entropy entropy = survivors.entropy();
  const double cutoff =
      smaller(program.eta_cutoff, std::sqrt(program.eta_cutoff) * portable_exp2(-entropy.bits));
  keep_ratio(survivors, cutoff * portable_exp2(entropy.bits - entropy.mean_gap_bits));
}

template <class Row>
TOMBOLA_SHARED void apply_xtc(Survivors<Row>& survivors, const Program& program) {
  const double ratio = program.xtc_threshold * survivors.mass_over_best();
  if (ratio > 1) return;
  Query likely = survivors.query(Measure::count);
  if (ratio > 0) {
    likely.survivors.last =
        larger(likely.survivors.last, survivors.key_at_ratio(narrowed(portable_log2(ratio))));
  }
  const Totals totals = survivors.row().totals(likely);
  if (totals.count < 2) return;
  if (program.min_keep > 1) {
    const std::int32_t needed = smaller(program.min_keep, 1 << 30) + totals.count - 1;
    if (survivors.key_at_count(needed) == no_key) return;
  }
  survivors.keep_from(totals.last);
}

/// Keeps the best tokens whose terms of the entropy add up to at most `top_h` of it. Both are taken
/// over the best hundred tokens alone.
template <class Row>
TOMBOLA_SHARED_COLD void apply_top_h(Survivors<Row>& survivors, const Program& program) {
  const Ranked best = survivors.row().ranked(survivors.query(Measure::count), top_h_candidates);
  const Weigher weigher = survivors.weigher();
  double mass = 0;
  for (std::int32_t i = 0; i < best.count; ++i) mass += weigher.real_weight(value_of(best.keys[i]));
  const double log2_mass = portable_log2(mass / full_weight);
  const auto term = [&](std::int32_t i) {
    const float logit = value_of(best.keys[i]);
    return weigher.real_weight(logit) * (log2_mass - double{weigher.gap(logit)} * weigher.scale);
  };
  double entropy = 0;
  for (std::int32_t i = 0; i < best.count; ++i) entropy += term(i);
  std::int32_t kept = 1;
  for (double sum = term(0); kept < best.count; ++kept) {
    sum += term(kept);
    if (sum > program.top_h * entropy) break;
  }
  survivors.keep_until(best.keys[kept - 1]);
}

/// Fits a Zipf exponent to the best tokens, and from it the k whose mean surprise is `mu`.
template <class Row>
TOMBOLA_SHARED_COLD void apply_mirostat_1(Survivors<Row>& survivors, const Program& program,
                                          float mu) {
  const Ranked best = survivors.row().ranked(survivors.query(Measure::count), 100);
  double covariance = 0;
  double variance = 0;
  for (std::int32_t i = 1; i < best.count; ++i) {
    const double rank_step = portable_log2((i + 1.0) / i);
    const double logit_step = double{value_of(best.keys[i - 1])} - value_of(best.keys[i]);
    covariance += rank_step * logit_step * survivors.weigher().scale;
    variance += rank_step * rank_step;
  }
  if (covariance == 0) return;
  const double exponent = covariance / variance;
  const double excess = exponent - 1;
  const double log2_size = portable_log2(program.vocabulary_size);
  const double inverse_harmonic = std::fabs(excess) < 1e-6
                                      ? log2_e / log2_size
                                      : excess / (1 - portable_exp2(-excess * log2_size));
  const double count = portable_exp2((portable_log2(inverse_harmonic) + mu) / exponent);
  if (count < program.vocabulary_size) {
    survivors.keep_until(survivors.key_at_count(static_cast<std::int32_t>(count)));
  }
}

/// This and the next take and return the survivors by value. If their address were taken, a GPU
/// would keep them in memory for the common stages too.
template <class Row>
TOMBOLA_SHARED_COLD Survivors<Row> after_rare_stage(Survivors<Row> survivors, Stage stage,
                                                    const DrawInput& input) {
  const Program& program = input.program;
  if (stage == Stage::top_a || stage == Stage::epsilon_cutoff) {
    const double inverse_best = survivors.mass_over_best();
    keep_ratio(survivors, stage == Stage::top_a ? program.top_a / inverse_best
                                                : program.epsilon_cutoff * inverse_best);
  }
  if (stage == Stage::temperature) apply_scale(survivors, dynamic_scale(survivors, program));
  if (stage == Stage::top_n_sigma) apply_top_n_sigma(survivors, program);
  if (stage == Stage::top_h) apply_top_h(survivors, program);
  if (stage == Stage::typical_p) apply_typical(survivors, program);
  if (stage == Stage::eta_cutoff) apply_eta(survivors, program);
  if (stage == Stage::xtc && xtc_applies(program, input.random.xtc_coin)) {
    apply_xtc(survivors, program);
  }
  return survivors;
}

template <class Row>
TOMBOLA_SHARED_COLD Survivors<Row> after_mirostat(Survivors<Row> survivors,
                                                  const DrawInput& input) {
  const float mu = input.steering.mirostat_mu;
  if (input.program.mirostat == 1) {
    apply_mirostat_1(survivors, input.program, mu);
  } else {
    keep_ratio(survivors, portable_exp2(-mu) * survivors.mass_over_best());
  }
  return survivors;
}

template <class Row>
TOMBOLA_SHARED void apply_common_stage(Survivors<Row>& survivors, Stage stage,
                                       const Program& program) {
  if (stage == Stage::temperature) return apply_scale(survivors, program.scale);
  Key last = survivors.best();
  if (stage == Stage::top_p) last = key_at_top_p(survivors, program);
  if (stage == Stage::min_p) last = survivors.key_at_ratio(program.log2_min_p);
  const std::int32_t least = stage == Stage::top_k ? program.top_k : program.min_keep;
  survivors.keep_until(smaller(last, survivors.key_at_count(least)));
}

template <class Row>
TOMBOLA_SHARED void apply_stages(Survivors<Row>& survivors, const DrawInput& input) {
  const Program& program = input.program;
  for (int i = 0; i < program.stage_count && !survivors.only_best(); ++i) {
    if (const Stage stage = program.stages[i]; program.is_common(stage)) {
      apply_common_stage(survivors, stage, program);
    } else {
      survivors = after_rare_stage(survivors, stage, input);
    }
  }
  if (program.mirostat != 0 && !survivors.only_best()) survivors = after_mirostat(survivors, input);
}

}  // namespace tombola::kernels
