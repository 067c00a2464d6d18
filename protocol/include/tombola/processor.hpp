#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "tombola/vocabulary.hpp"

namespace tombola {

/// The host's own constraint on one sequence, such as a grammar matcher. It is called on any
/// thread, one call at a time, usually on one of the runtime's while the model runs. It may not
/// call its `Sampler`. If it throws, its sequence fails with `host_error`; if it is slow, its row
/// waits.
class Processor {
 public:
  virtual ~Processor() = default;

  /// The next output token, those of a resumed output included. A token that ends the sequence is
  /// not passed on.
  virtual void accept(Token token) = 0;

  /// Clears the bits of the tokens that may not come next. All are set on entry. See `Row::mask`.
  virtual void fill_mask(std::span<std::int32_t> mask) = 0;

  /// A copy that goes on by itself. Without one, `n` > 1, beams and `Sampler::fork` are refused.
  virtual std::unique_ptr<Processor> fork() const { return nullptr; }

  /// If false, `Sampler::roll_back` and drafts on a device are refused.
  virtual bool can_roll_back() const { return false; }

  /// Forgets the last `count` accepted tokens.
  virtual void roll_back(std::int32_t /*count*/) {}
};

}  // namespace tombola
