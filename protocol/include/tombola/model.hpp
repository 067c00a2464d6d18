#pragma once

#include <cstdint>
#include <span>

#include "tombola/logits.hpp"
#include "tombola/request.hpp"
#include "tombola/status.hpp"

namespace tombola {

/// Consecutive tokens of one sequence: a piece of its prompt, or the token it drew last.
struct Chunk {
  SequenceId sequence{};
  std::int32_t position = 0;  ///< Of the first token, counted from the start of the prompt.
  std::span<const Token> tokens;
  bool wants_logits = false;  ///< For the last token.
};

struct Batch {
  std::span<const Chunk> chunks;
};

/// The host's forward pass. Every call comes from the one thread that drives the `Generator`.
class Model {
 public:
  virtual ~Model() = default;

  /// Returns one row for each chunk that wants logits, in order. They must stay valid until the
  /// next call of `forward`. A failure ends the sequences of this batch, and no others.
  virtual Result<Logits> forward(const Batch& batch) = 0;

  /// The sequence has ended: free its KV cache. Called once for each sequence that the model saw.
  virtual void release(SequenceId sequence) = 0;
};

}  // namespace tombola
