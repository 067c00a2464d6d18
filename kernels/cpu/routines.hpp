#pragma once

// The loops over logits. Each has a scalar form and a vector form, with equal results.

#include <array>
#include <span>

#include "kernels/cpu/isa.hpp"
#include "kernels/stages/query.hpp"
#include "kernels/stages/race.hpp"
#include "tombola/logits.hpp"

namespace tombola::kernels {

/// The most floats in a vector.
inline constexpr int max_lanes = 16;

/// Logits with their tokens, in id order. Both arrays can be read up to a multiple of `max_lanes`,
/// and past `count` the logits are negative infinity.
struct Run {
  const float* logits = nullptr;
  const Token* offsets = nullptr;
  Token base = 0;
  std::int32_t count = 0;

  Token token(std::int32_t index) const { return base + offsets[index]; }
};

/// Whole blocks of logits as the host gave them, aligned to their type.
struct Blocks {
  const void* data = nullptr;
  DType dtype = DType::f32;
  std::int32_t count = 0;
};

/// Where a routine lists tokens, in id order.
struct ListEnd {
  float* logits = nullptr;
  Token* tokens = nullptr;

  void append(float logit, Token token) {
    *logits++ = logit;
    *tokens++ = token;
  }
};

/// A bit for each token of a run.
using Marks = std::array<std::uint64_t, block_size / 64>;

struct Split {
  std::uint64_t ahead = 0;  ///< The amount of the tokens before the bracket.
  std::int32_t count = 0;   ///< Of the tokens within it.
};

/// The runs of a span hold at most `block_size` tokens each. Every list that is written needs room
/// for `max_lanes` more entries than it receives.
struct Routines {
  /// Writes each block's maximum and, unless `scale` is 0, its sum of weights (weight.hpp). Returns
  /// the largest logit, or NaN if there is one. Unless that is below infinity, nothing else counts.
  float (*scan)(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums);

  /// Converts one block, saturating positive infinity and applying `mask` if it is set. Returns
  /// false if the block holds a NaN.
  bool (*widen)(const void* block, DType dtype, const std::uint32_t* mask, float* out);

  /// Lists the tokens whose logits reach `threshold`, and returns how many there are. The run is
  /// `block_size` long.
  std::int32_t (*find)(const Run& run, float threshold, ListEnd out);

  /// How many logits of a run of any length reach `threshold`, which is finite.
  std::int32_t (*count_reaching)(const Run& run, float threshold);

  /// Writes each token's order key and amount, or zeros if the query does not contain it. The run
  /// can be of any length.
  void (*measure)(const Run& run, const Query& query, Key* keys, std::uint64_t* amounts);

  /// Writes each run's amount.
  void (*sum)(std::span<const Run> runs, const Query& query, std::uint64_t* amounts);

  Totals (*totals)(std::span<const Run> runs, const Query& query);

  /// Lists the query's tokens whose order keys are in `bracket`.
  Split (*split)(std::span<const Run> runs, const Query& query, KeyRange bracket, ListEnd out);

  /// For an entropy query in rank order. Writes each run's amount and which of its tokens the query
  /// contains, and returns the amount, the moment and the count of them all.
  Totals (*summarize)(std::span<const Run> runs, const Query& query, std::uint64_t* amounts,
                      Marks* marks);

  /// Writes the random words of the `block_size` ids from `first` on, which is a multiple of that.
  void (*race_words)(Race race, std::int32_t first, std::uint32_t* words);
};

/// The body of `Routines::race_words`, which the compiler vectorises for each instruction set.
[[gnu::always_inline]] inline void write_race_words(Race race, std::int32_t first,
                                                    std::uint32_t* words) {
  for (std::int32_t group = 0; group < block_size / Race::ids_per_call; ++group) {
    const PhiloxWords four = race.words(first / Race::ids_per_call + group);
    *words++ = four.w0;
    *words++ = four.w1;
    *words++ = four.w2;
    *words++ = four.w3;
  }
}

const Routines& scalar_routines();

/// Null unless this build has the instruction set and this processor runs it.
const Routines* vector_routines(Isa isa);

}  // namespace tombola::kernels
