#pragma once

#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// A vocabulary with what has been worked out from its text. Safe to use from any thread.
class Lexicon {
 public:
  explicit Lexicon(Vocabulary vocabulary);

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  Vocabulary vocabulary_;
};

}  // namespace tombola::kernels
