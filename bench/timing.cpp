#include "bench/timing.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace tombola::bench {

double quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double place = fraction * (static_cast<double>(samples.size()) - 1);
  const auto below = static_cast<std::size_t>(std::max(place, 0.0));
  const double low = samples.at(below);
  const double high = samples[std::min(below + 1, samples.size() - 1)];
  return low + (high - low) * (place - static_cast<double>(below));
}

double median(std::vector<double> samples) { return quantile(std::move(samples), 0.5); }

std::vector<double> interleaved_medians(const std::vector<Contender>& contenders, Rounds rounds) {
  const std::size_t count = contenders.size();
  std::vector<std::vector<double>> samples(count);
  for (int round = 0; round < rounds.warm_up + rounds.timed; ++round) {
    for (std::size_t turn = 0; turn < count; ++turn) {
      const std::size_t who = (turn + static_cast<std::size_t>(round)) % count;
      const double time_us = contenders[who]();
      if (round >= rounds.warm_up) samples[who].push_back(time_us);
    }
  }
  std::vector<double> medians;
  medians.reserve(count);
  for (auto& times : samples) medians.push_back(median(std::move(times)));
  return medians;
}

}  // namespace tombola::bench
