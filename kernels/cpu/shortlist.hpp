#pragma once

#include "kernels/cpu/edited_row.hpp"

namespace tombola::kernels {

/// Every token of a row down to some rank key, gathered once for all the questions about them.
class Shortlist {
 public:
  explicit Shortlist(const Routines& routines) : routines_(routines) {}

  /// Past this many tokens among the first `seen`, a pass over the row is cheaper than a list.
  static std::int32_t limit(std::int32_t seen) { return 4 * block_size + seen / 16; }

  void reset(std::int32_t vocabulary_size);

  /// Extends the list down to `floor`. Returns false, with the list lost, if it would be too long.
  bool cover(EditedRow& row, Key floor);

  /// The list may also hold some tokens below this.
  Key floor() const { return floor_; }
  Run run() const { return tokens_.run(); }

 private:
  const Routines& routines_;
  TokenList tokens_;
  Key floor_ = nan_key;
  Key crowded_ = no_key;  ///< The highest floor that was refused.
};

}  // namespace tombola::kernels
