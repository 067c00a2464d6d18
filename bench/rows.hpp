#pragma once

// The logits that the suites draw from.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tombola/logits.hpp"

namespace tombola::bench {

inline constexpr std::int32_t standard_vocabulary = 128'256;

enum class Shape : std::uint8_t {
  confident,  ///< Rank r gets 20 - 1.8 ln r plus noise of deviation 0.3, at a shuffled id.
  unsure,     ///< The same with a slope of 1.1.
  flat,       ///< Uniform in [-1, 1].
  equal,
  sorted,  ///< `unsure`, rising with the id: every token beats all those before it.
  real,    ///< A model's rows, from the file that TOMBOLA_REAL_LOGITS names.
};

std::string name(Shape shape);
std::string name(DType dtype);

/// A kind of row.
struct RowKind {
  Shape shape = Shape::confident;
  std::int32_t vocabulary = standard_vocabulary;
};

/// `confident` and `unsure`.
std::vector<RowKind> targeted_kinds();

/// The other shapes, and the small and the large vocabulary. `real` is among them if
/// TOMBOLA_REAL_LOGITS names a file of raw f32 rows, each TOMBOLA_REAL_VOCAB long.
std::vector<RowKind> untargeted_kinds();

/// `count` different rows, back to back. Real rows repeat if the file has too few.
std::vector<float> make_rows(RowKind kind, std::int32_t count, std::uint64_t seed = 1);

/// Rounds to nearest even.
std::vector<std::byte> narrow(std::span<const float> values, DType dtype);
std::vector<float> widen(std::span<const std::byte> values, DType dtype);

}  // namespace tombola::bench
