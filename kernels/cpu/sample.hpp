#pragma once

#include "kernels/cpu/edited_row.hpp"
#include "kernels/cpu/measured.hpp"

namespace tombola::kernels {

/// Where a `select` is to stop, seen from both ends of its order.
struct Crossing {
  std::uint64_t wanted = 0;
  /// Roughly what remains after it. Weights are estimated from this end, because a few tokens that
  /// a sample would miss can hold nearly all of the mass.
  std::uint64_t behind = 0;
};

/// Evenly spread tokens of a row, from which to guess where a `select` stops. A wrong guess costs
/// another pass and never changes the answer.
class Sample {
 public:
  void reserve(std::int32_t vocabulary_size);
  void take(const EditedRow& row);

  /// Order keys between which the crossing very likely lies.
  KeyRange bracket(const Query& query, Crossing crossing, Measured& scratch) const;

  /// About how many tokens of the row have a rank key of at least `floor`.
  std::int32_t count_above(Key floor) const;

 private:
  /// A place in the sample's order, counted in its tokens.
  struct Estimate {
    double place = 0;
    double variance = 0;
  };

  Estimate by_weight(const Query& query, std::uint64_t behind, Measured& scratch) const;

  TokenList tokens_;
  std::int32_t stride_ = 1;
};

}  // namespace tombola::kernels
