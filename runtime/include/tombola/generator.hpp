#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tombola/event.hpp"
#include "tombola/limits.hpp"
#include "tombola/model.hpp"
#include "tombola/request.hpp"
#include "tombola/runtime.hpp"

namespace tombola {

struct GeneratorOptions {
  Vocabulary vocabulary;
  /// `submit` answers `busy` past this many sequences whose final event has not been received.
  std::int32_t max_sequences = 256;
  std::int32_t max_batch_sequences = 64;  ///< The model holds no more at once; the others wait.
  std::int32_t max_batch_tokens = 512;    ///< Longer prompts are fed in chunks.
  /// The model's context. A prompt that fills it is refused, and a sequence that reaches it ends
  /// with `length`.
  std::int32_t max_context_tokens = limits::max_history;
  /// With this many tokens unread, generation pauses. There is always room for a final event.
  std::int32_t max_unread_events = 4096;
  std::optional<std::int32_t> cuda_device;  ///< Set it if the model returns device logits.
  /// If false, or with no workers, the model runs inside `receive`, on the caller's thread.
  bool own_thread = true;
  /// Two batches take turns, so that one is drawn while the model runs the other. The weights are
  /// read twice as often, so it pays only if drawing is a large part of a step. It needs
  /// `Model::keeps_previous_logits`.
  bool half_batches = false;
  /// The model takes prompt ids outside the vocabulary, as placeholders for images. Without this
  /// they are refused, since one would fail the forward pass of the whole batch.
  bool prompt_placeholders = false;
};

/// Our decode loop: continuous batches round the host's model. `submit` and `cancel` are safe from
/// any thread; one thread at a time may `receive`.
class Generator {
 public:
  /// The model must outlive the generator.
  static Result<Generator> create(const Runtime& runtime, Model& model, GeneratorOptions options);
  /// Keeps the model until the shutdown is over.
  static Result<Generator> create(const Runtime& runtime, std::shared_ptr<Model> model,
                                  GeneratorOptions options);
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  /// Waits for the forward pass in progress, then releases every sequence. In a callback it may
  /// return at once, and the shutdown then follows the callback.
  ~Generator();

  /// Each sequence of an accepted request gets exactly one event whose `finish` is not `none`.
  /// A beam search gives no others, and its first sequence's has the hypotheses.
  Result<Admission> submit(Request request);

  /// Ends the sequence with `cancelled`, unless it ends first. A beam ends its whole search.
  Status cancel(SequenceId sequence);

  /// Replaces `events` with those that are waiting, and waits up to `timeout` for the first. If the
  /// model runs on this thread, a pass that has begun is finished, whatever the timeout.
  void receive(std::vector<Event>& events, std::chrono::microseconds timeout = {});

  /// Polls as readable when `receive` has work. The generator owns it.
  int descriptor();

 private:
  struct State;
  explicit Generator(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

}  // namespace tombola
