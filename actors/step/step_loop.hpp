#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "actors/step/event_buffer.hpp"
#include "actors/system/executor.hpp"
#include "actors/system/wakeup.hpp"
#include "tombola/array_step.hpp"
#include "tombola/event.hpp"
#include "tombola/request.hpp"
#include "tombola/step.hpp"

namespace tombola::kernels {
class DeviceBackend;
struct DeviceOptions;
}  // namespace tombola::kernels

namespace tombola::actors {

struct Slot;

struct LoopOptions {
  Vocabulary vocabulary;
  std::int32_t max_sequences = 256;
  std::optional<std::int32_t> cuda_device;
  /// The most logits rows in a device step, drafts included. 0 is twice `max_sequences`.
  std::int32_t max_device_rows = 0;
  std::chrono::microseconds processor_timeout = std::chrono::seconds(1);
  /// Stands in for `DeviceBackend::create`.
  std::function<Result<std::unique_ptr<kernels::DeviceBackend>>(const kernels::DeviceOptions&)>
      make_device;
  /// Whether a thread may be started to wait for the device. A simulation could not control one.
  bool may_watch_device = true;
  std::int64_t max_device_tokens = 0;  ///< See `SamplerOptions`.
};

/// A request that has passed `make_admission`, and for which `StepLoop::reserve` has made room.
struct Submission {
  Request request;
  Admission admission;
  std::int64_t state_bytes_each = 0;
  /// If set, it holds the prompt, which the request then lacks, and the request's output after it.
  std::shared_ptr<const std::vector<Token>> tokens;
};

/// What a loop that has nothing to do, and may not block, should do next.
enum class Pause : std::uint8_t {
  none,   ///< There is news, so it can go on.
  poll,   ///< A reply is due sooner than a thread could be woken, so it should ask again.
  sleep,  ///< The wake-up will be raised when there is news.
};

/// The sequences of one decode loop, and its steps. `Sampler` wraps it and documents the operations
/// that they share; the forward actor drives one too. One thread uses it at a time, except where a
/// comment says otherwise. Nothing throws.
class StepLoop {
 public:
  static Result<std::unique_ptr<StepLoop>> create(std::shared_ptr<Executor> executor,
                                                  LoopOptions options);
  ~StepLoop();

  static Result<std::int64_t> device_bytes(const LoopOptions& options);

  /// Safe on any thread.
  const Vocabulary& vocabulary() const;

  Result<Admission> open(Request request);
  Status open_batch(std::span<Request> requests, std::span<const std::int32_t> slots,
                    std::vector<Result<Admission>>& admissions, void* stream = nullptr);
  Status place(SequenceId sequence, std::int32_t slot, void* stream = nullptr);
  Status close_batch(std::span<const SequenceId> sequences);
  Status step(const ArrayStep& given);

  /// `open` in two halves, for a loop that takes requests from other threads. `reserve` is safe on
  /// any thread, and returns the state that it has counted for each sequence. `admit` takes that
  /// over, even if it fails; `release` gives it back for a request that is never admitted.
  Result<std::int64_t> reserve(const Request& request, std::size_t sequences);
  void release(std::int64_t state_bytes);
  Status admit(Submission& submission);

  /// The record of an open sequence, or null. It lasts until the sequence is closed.
  Slot* find(SequenceId sequence);

  Status close(SequenceId sequence);
  bool ready(SequenceId sequence);
  Status sample(const Step& step, std::vector<Event>& events);
  Status post(const Step& step, StepKind kind = StepKind::posted);
  void receive(std::vector<Event>& events, std::chrono::microseconds timeout = {});
  int descriptor();

  /// Returns once `receive` has events, a sequence has come back from an actor (so that `ready` may
  /// have changed), `wake` has been called, or the time is up. Any of these since the last `wait`
  /// makes it return at once.
  void wait(std::chrono::microseconds timeout);

  /// In place of `wait`, for a caller that has just called `receive` and may not block.
  Pause pause();

  /// Ends a `wait` or a pause, and makes the descriptor readable. Safe on any thread.
  void wake();
  Wakeup& wakeup();

  Result<Event> commit(SequenceId sequence, Token token);
  Result<SequenceId> fork(SequenceId sequence, std::optional<std::int32_t> sample = {});
  Status roll_back(SequenceId sequence, std::int32_t count);
  Result<std::vector<std::byte>> snapshot(SequenceId sequence);
  Result<Admission> restore(std::span<const std::byte> bytes, std::shared_ptr<Processor> processor);
  Status score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
               std::vector<Event>& events);
  Status edit_in_place(const Step& step);
  Status record(std::int32_t rows, void* stream);

  /// See `DeviceBackend::copy_row`.
  Result<const void*> copy_device_row(std::int32_t place, const void* row, DType dtype,
                                      void* stream);

 private:
  struct Parts;
  explicit StepLoop(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace tombola::actors
