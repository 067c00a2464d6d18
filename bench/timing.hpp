#pragma once

#include <chrono>
#include <functional>
#include <vector>

namespace tombola::bench {

/// The value below which `fraction` of the samples lie, interpolated. There must be at least one.
double quantile(std::vector<double> samples, double fraction);
double median(std::vector<double> samples);

template <class Work>
double wall_time_us(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const auto elapsed = std::chrono::steady_clock::now() - start;
  return std::chrono::duration<double, std::micro>(elapsed).count();
}

/// Does its work once and returns the time that counts, so that it can use its own clock and leave
/// its set-up out.
using Contender = std::function<double()>;

struct Rounds {
  int warm_up = 1;
  int timed = 9;
};

/// The median of each contender. They take turns, so that a noisy moment hits all of them, and the
/// first turn of a round rotates.
std::vector<double> interleaved_medians(const std::vector<Contender>& contenders,
                                        Rounds rounds = {});

}  // namespace tombola::bench
