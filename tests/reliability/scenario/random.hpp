#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>

namespace tombola::testing {

constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  std::uint64_t bits = (state ^ value) * 0x9E3779B97F4A7C15 + 1;
  bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93;
  return bits ^ (bits >> 29);
}

/// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(mix(1, seed)) {}

  std::uint64_t bits() { return mix(seed_, ++drawn_); }
  Random split() { return Random(bits()); }

  std::int32_t below(std::size_t end) { return static_cast<std::int32_t>(bits() % end); }

  /// Never true for 0.
  bool one_in(std::int32_t chances) { return chances > 0 && below(chances) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  std::chrono::nanoseconds up_to(std::chrono::nanoseconds longest) {
    return std::chrono::nanoseconds(bits() % (longest.count() + 1));
  }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

}  // namespace tombola::testing
