#pragma once

#include <utility>

#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// The vocabulary that all the sequences of one sampler share. Safe to use from any thread.
class Lexicon {
 public:
  explicit Lexicon(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  Vocabulary vocabulary_;
};

}  // namespace tombola::kernels
