#pragma once

// The temperature that follows a row's entropy.

#include "kernels/stages/program.hpp"
#include "kernels/stages/survivors.hpp"

namespace tombola::kernels {

/// log2 of the entropy in bits. It stays accurate when the best token holds nearly all the mass,
/// since the others are weighed against the second best. There must be two survivors.
template <class Row>
TOMBOLA_SHARED_COLD double log2_entropy_of_peaked(Survivors<Row> others) {
  const double best = others.weigher().top;
  others.keep_from(others.key_at_count(2));
  const double lead_bits = (best - others.weigher().top) * others.weigher().scale;
  const Entropy among_others = others.entropy();
  // If the others have m times the best token's weight, and lie g bits below it on average, the
  // entropy is m * (g / (1 + m) + log2(1 + m) / m).
  const double log2_m = among_others.bits - among_others.mean_gap_bits - lead_bits;
  const double m = portable_exp2(log2_m);
  const double g = lead_bits + among_others.mean_gap_bits;
  return log2_m + portable_log2(g / (1 + m) + (m < 1e-8 ? log2_e : portable_log2(1 + m) / m));
}

template <class Row>
TOMBOLA_SHARED_COLD float dynamic_scale(const Survivors<Row>& survivors, const Program& program) {
  const Entropy entropy = survivors.entropy();
  if (entropy.count < 2) return 0;
  const double low = larger<double>(0, double{program.temperature} - program.dynatemp_range);
  const double high = double{program.temperature} + program.dynatemp_range;
  const double most_bits = portable_log2(entropy.count);
  const auto at_log2_share = [&](double log2_share) {
    return low + (high - low) * portable_exp2(log2_share * program.dynatemp_exponent);
  };
  const auto at_bits = [&](double bits) {
    return at_log2_share(portable_log2(clamped<double>(bits / most_bits, 0, 1)));
  };

  // A token too light for a whole unit of weight can put up to 12 units of error in the entropy.
  // That matters only if the entropy is tiny, and most with a small exponent. A temperature within
  // the tolerance is kept as it is, since a seed's tokens depend on its every bit.
  constexpr double tolerance = 2e-6;
  const double temperature = at_bits(entropy.bits);
  const double error_bits = 12.0 * entropy.count / full_weight;
  if (entropy.bits > 1 ||
      temperature - at_bits(entropy.bits - error_bits) < tolerance * temperature) {
    return scale_at(temperature);
  }
  const double refined =
      at_log2_share(smaller(log2_entropy_of_peaked(survivors) - portable_log2(most_bits), 0.0));
  return scale_at(std::fabs(refined - temperature) > tolerance * refined ? refined : temperature);
}

}  // namespace tombola::kernels
