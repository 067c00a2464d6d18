#pragma once

#include <cstdint>
#include <span>

#include "tombola/logits.hpp"
#include "tombola/request.hpp"
#include "tombola/status.hpp"

namespace tombola {

/// Consecutive tokens of one sequence: a piece of its prompt, or the token it drew last. It starts
/// where the sequence's last chunk ended.
struct Chunk {
  SequenceId sequence{};
  std::int32_t position = 0;  ///< Of the first token, counted from the start of the prompt.
  std::span<const Token> tokens;
  bool wants_logits = false;  ///< For the last token.
  /// Set only for a model that offers `Model::device_tokens`. Then `tokens` is empty, and the
  /// chunk's one token is here, to be read in the order of the stream that made the last logits.
  const Token* device_token = nullptr;
};

/// At most one chunk for each sequence. Borrowed until `forward` returns.
struct Batch {
  std::span<const Chunk> chunks;
};

/// The host's forward pass. Every call comes from the one thread that drives the `Generator`. An
/// exception counts as a failure, and goes no further.
class Model {
 public:
  virtual ~Model() = default;

  /// Returns one row for each chunk that wants logits, in order. They must stay valid until the
  /// next call of `forward`; device logits, until the work that it queues on their stream. A
  /// failure ends the sequences of this batch, and no others.
  virtual Result<Logits> forward(const Batch& batch) = 0;

  /// The sequence has ended: free its KV cache. Called once for each sequence that got a chunk, a
  /// reservation or a fork. A beam gets a new id each time that it changes its parent.
  virtual void release(SequenceId sequence) = 0;

  /// Makes room for the sequence to grow to `length` tokens, or returns false and changes nothing.
  /// Called before each chunk that goes past the last reservation; the first call covers the whole
  /// prompt. A refused sequence waits for another to end. If none can, the youngest ends with
  /// `busy`.
  virtual bool reserve(SequenceId /*sequence*/, std::int32_t /*length*/) { return true; }

  /// Gives the new sequence `to` a copy of the KV cache of `from`. Without it, each of a request's
  /// `n` samples is fed the prompt, and beam search fails.
  virtual Status fork(SequenceId /*from*/, SequenceId /*to*/) {
    return {Code::host_error, "the model cannot fork a sequence"};
  }

  /// A model with device logits may return device memory for `count` tokens, which it owns. Draws
  /// then write there, and the next pass is queued before the host has seen them: see
  /// `Chunk::device_token`. Called once, before the first pass.
  virtual Token* device_tokens(std::int32_t /*count*/) { return nullptr; }

  /// Whether logits stay valid through one more call of `forward`, as half-batches need.
  virtual bool keeps_previous_logits() const { return false; }
};

}  // namespace tombola
