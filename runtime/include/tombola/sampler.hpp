#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tombola/array_step.hpp"
#include "tombola/event.hpp"
#include "tombola/request.hpp"
#include "tombola/runtime.hpp"
#include "tombola/step.hpp"

namespace tombola {

struct SamplerOptions {
  Vocabulary vocabulary;
  std::int32_t max_sequences = 256;  ///< With this many open, `open` answers `busy`.
  /// Set it to accept device logits. Device memory is allocated when the sampler is made.
  std::optional<std::int32_t> cuda_device;
  /// The most rows of logits in one device step, drafts included. 0 is twice `max_sequences`.
  std::int32_t max_device_rows = 0;
  /// How long a `Processor` may take where `post` has to wait for it. With `device_tokens` or
  /// `launch_graph` its row then gets `busy`; behind an earlier row of its sequence, the call does.
  std::chrono::microseconds processor_timeout = std::chrono::seconds(1);
  /// The tokens of history that the device has room for, over all sequences. Those of a request
  /// with DRY or an n-gram ban count twice. 0 is 131,072 for each of `max_sequences`.
  std::int64_t max_device_tokens = 0;
};

/// Sampling for a host that runs its own decode loop. One thread may use it at a time; give each
/// loop its own `Sampler`.
class Sampler {
 public:
  static Result<Sampler> create(const Runtime& runtime, SamplerOptions options);
  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  /// Returns once no thread or device reads borrowed memory any more. In a callback it may return
  /// at once, and the shutdown then follows the callback.
  ~Sampler();

  /// The device memory that `create` would allocate if `cuda_device` were set. It needs no GPU.
  static Result<std::int64_t> device_bytes(const SamplerOptions& options);

  /// Checks the request and returns at once; a preprocessor reads the prompt meanwhile.
  Result<Admission> open(Request request);

  /// Frees a sequence, ended or not. A row in flight still gets its event, with `cancelled`.
  Status close(SequenceId sequence);

  /// Opens each request, which it moves from, and replaces `admissions` with the outcomes. A failed
  /// status means that none was opened.
  ///
  /// With `slots`, each request's sequence is placed in its slot, and further samples in the slots
  /// after it. A slot is a number below `max_sequences`, by which `step` names the sequence;
  /// `sample` and `post` refuse it. `stream` is the one on which recorded steps are replayed, if
  /// any are.
  Status open_batch(std::span<Request> requests, std::span<const std::int32_t> slots,
                    std::vector<Result<Admission>>& admissions, void* stream = nullptr);

  /// Places a sequence that is open already, such as a fork, or moves it to another slot.
  Status place(SequenceId sequence, std::int32_t slot, void* stream = nullptr);

  /// Closes every one that is open, and answers `not_found` if any is not. Steps that are queued
  /// still draw them, and their slots can be given to others at once.
  Status close_batch(std::span<const SequenceId> sequences);

  /// Draws and commits a step of placed sequences, and makes no events. With host logits it returns
  /// when the results are written. With device logits it only queues the step on their stream,
  /// whose order then says how long the arrays are borrowed; if the stream is capturing a graph,
  /// each replay is a step. After `invalid_argument` nothing has happened.
  Status step(const ArrayStep& step);

  /// Whether a row for this sequence could be drawn now, with no wait for its plan.
  bool ready(SequenceId sequence);

  /// Draws a step and replaces `events` with its results, in row order. The logits are borrowed
  /// until it returns. A failed status means that the step was malformed and nothing happened; a
  /// row's own failure is in its event.
  Status sample(const Step& step, std::vector<Event>& events);

  /// Starts a step. A row's logits are borrowed until `receive` has returned its events. Any call
  /// that changes a sequence first waits for the row that it has in flight.
  Status post(const Step& step);

  /// Replaces `events` with those of posted rows that have finished, waiting up to `timeout` for
  /// the first.
  void receive(std::vector<Event>& events, std::chrono::microseconds timeout = {});

  /// Polls as readable when `receive` has work, which may yield no event. The sampler owns it.
  int descriptor();

  /// Appends any token to a sequence, after a step with `commit = false` or without one.
  Result<Event> commit(SequenceId sequence, Token token);

  /// A copy that goes on by itself, with the given sample index or else its parent's.
  Result<SequenceId> fork(SequenceId sequence, std::optional<std::int32_t> sample = {});

  /// Takes back the last `count` output tokens, and the end of the sequence if they ended it.
  Status roll_back(SequenceId sequence, std::int32_t count);

  /// All of a sequence's state, in a form that any process and any later release can restore. The
  /// sequence stays open. Refused for a beam, and for a sequence that has failed.
  Result<std::vector<std::byte>> snapshot(SequenceId sequence);

  /// Opens one sequence that goes on as the snapshot's would have. It needs the same vocabulary. If
  /// the original had a processor, pass a fresh one, which is told the output so far.
  Result<Admission> restore(std::span<const std::byte> bytes,
                            std::shared_ptr<Processor> processor = nullptr);

  /// The raw logprob of `tokens[i]` in row `i`, with the best `top` tokens. For prompts.
  Status score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
               std::vector<Event>& events);

  /// For a trainer: the events that `request` would have had if it had drawn `tokens[i]` from row
  /// `i`, with the same logprobs, entropy and kept set to the bit. It needs room for one sequence.
  Status score_request(Request request, const Logits& logits, std::span<const Token> tokens,
                       std::vector<Event>& events);

  /// Writes the sequences' edits and masks into the rows themselves, for a host that keeps its own
  /// sampler and commits its tokens. The one call that writes logits.
  Status edit_in_place(const Step& step);

  /// Records the device draw into the CUDA graph that `stream` is capturing. It serves steps of any
  /// size, and is fastest at `rows`. See `Step::launch_graph`.
  Status record(std::int32_t rows, void* stream);

 private:
  struct State;
  explicit Sampler(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

}  // namespace tombola
