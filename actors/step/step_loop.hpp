#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "actors/system/executor.hpp"
#include "tombola/event.hpp"
#include "tombola/request.hpp"
#include "tombola/step.hpp"

namespace tombola::kernels {
class DeviceBackend;
struct DeviceOptions;
}  // namespace tombola::kernels

namespace tombola::actors {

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
};

/// The sequences of one decode loop, and its steps. `Sampler` wraps it and documents the operations
/// that they share; the forward actor drives one too. One thread uses it at a time, except where a
/// comment says otherwise. Nothing throws.
class StepLoop {
 public:
  static Result<std::unique_ptr<StepLoop>> create(std::shared_ptr<Executor> executor,
                                                  LoopOptions options);
  ~StepLoop();

  /// Safe on any thread.
  const Vocabulary& vocabulary() const;

  Result<Admission> open(Request request);

  /// The second half of `open`, for a request that `make_admission` has passed.
  Status admit(Request request, const Admission& admission);

  /// False while closed sequences with work in flight keep so many from being opened.
  bool has_slots_for(std::size_t sequences);

  Status close(SequenceId sequence);
  bool ready(SequenceId sequence);
  Status sample(const Step& step, std::vector<Event>& events);
  Status post(const Step& step);
  void receive(std::vector<Event>& events, std::chrono::microseconds timeout = {});
  int descriptor();

  /// Returns once `receive` has events, a sequence has come back from an actor (so that `ready` may
  /// have changed), `wake` has been called, or the time is up. Any of these since the last `wait`
  /// makes it return at once.
  void wait(std::chrono::microseconds timeout);

  /// Ends a `wait` and makes the descriptor readable. Safe on any thread.
  void wake();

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
