#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tombola/processor.hpp"

namespace tombola::actors {

inline std::size_t mask_words(std::int32_t vocabulary_size) {
  return (static_cast<std::size_t>(vocabulary_size) + 31) / 32;
}

/// Keeps a host's processor in step with a sequence. The processor hears of commits and roll-backs
/// only in `update`, so that it runs where the plan does. What it throws becomes a `Failure`.
class Constraint {
 public:
  Constraint(std::shared_ptr<Processor> processor, std::int32_t vocabulary_size);

  /// Throws a `Failure` with `invalid_argument` if the processor cannot fork.
  Constraint fork() const;

  bool can_roll_back() const { return can_roll_back_; }

  /// The output has grown or shrunk to this length.
  void note_length(std::size_t length);

  bool current() const { return current_; }
  void update(std::span<const Token> output);

  /// Writes its mask, less what `other` forbids if that is set.
  void intersect(const std::int32_t* other, std::span<std::int32_t> out) const;
  const std::int32_t* mask() const { return mask_.data(); }

 private:
  std::shared_ptr<Processor> processor_;
  std::vector<std::int32_t> mask_;
  std::size_t accepted_ = 0;  ///< Tokens that the processor has been told.
  std::size_t standing_ = 0;  ///< How many of those are still in the output.
  bool current_ = false;
  bool can_roll_back_ = false;
};

}  // namespace tombola::actors
