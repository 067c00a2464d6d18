#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "protocol/mask.hpp"
#include "tombola/processor.hpp"

namespace tombola::kernels {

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

  /// Asks for the masks within this draft too, until the output changes. A device needs them all
  /// before it verifies any token.
  void foresee(std::span<const Token> draft);
  std::span<const Token> foreseen() const { return draft_; }

  std::int64_t mask_bytes() const {
    return static_cast<std::int64_t>(masks_.capacity() * sizeof(std::int32_t));
  }

  bool current() const { return current_; }

  /// `forced` has an entry for the next pick and for each foreseen token that the sequence would
  /// outlive. Where it is set a token is being forced, and the processor has no say.
  void update(std::span<const Token> output, const std::vector<bool>& forced);

  /// One for each entry of `forced` in the last `update`.
  std::size_t mask_count() const { return masks_.size() / words_; }

  /// Writes the mask after that many drafts, less what `other` forbids if that is set.
  void intersect(std::size_t drafts, const std::int32_t* other, std::span<std::int32_t> out) const;

 private:
  std::shared_ptr<Processor> processor_;
  std::size_t words_;
  std::vector<Token> draft_;
  std::vector<std::int32_t> masks_;
  std::size_t accepted_ = 0;  ///< Tokens that the processor has been told.
  std::size_t standing_ = 0;  ///< How many of those are still in the output.
  bool current_ = false;
  bool can_roll_back_ = false;
};

}  // namespace tombola::kernels
