#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/stages/draw_input.hpp"
#include "tombola/array_step.hpp"

namespace tombola::kernels {

namespace cuda {
struct SlotExport;
}
class SlotUpdates;

/// One position of a listed step: a row of logits in device memory, and what is to be done to it.
struct DeviceRow {
  static constexpr std::int32_t no_slot = -1;

  /// Unless `has_whole_input`, the slot gives its program, random bits and steering.
  DrawInput input;
  const void* logits = nullptr;
  const std::int32_t* mask = nullptr;
  /// Device memory, for the first position of a draft and all that follow it. Each gets 0 if it
  /// fails or is not reached.
  Token* tokens_out = nullptr;

  /// A row with no slot has no edits, and without a whole input it only fails. The rows of a step
  /// have different slots, except within a draft.
  std::int32_t slot = no_slot;
  std::uint32_t attempt = 0;
  bool has_whole_input = false;
  bool proposal = false;
  bool commits = false;
  /// The row follows the one before it, and counts only if that one accepted its draft token.
  bool chained = false;
};

/// Bytes of device memory.
struct DeviceSpan {
  const void* data = nullptr;
  std::size_t bytes = 0;
};

struct DeviceStep {
  std::span<const DeviceRow> rows;
  DType dtype = DType::f32;
  Memory mask_memory = Memory::host;
  void* stream = nullptr;
  bool edit_in_place = false;  ///< Write the edited logits back, and draw nothing.
  const std::function<void()>* launch_graph = nullptr;  ///< See `Step::launch_graph`.
  std::span<const DeviceSpan> downloads;  ///< To be copied to the host after the draw.
};

struct DeviceOptions {
  std::int32_t device = 0;
  std::int32_t vocabulary_size = 0;
  std::int32_t slots = 0;
  std::int32_t max_rows = 0;          ///< In one step.
  std::int64_t max_tokens = 0;        ///< See `SamplerOptions::max_device_tokens`.
  std::span<const std::string> text;  ///< The vocabulary's. It is read only by `create`.
  /// The most CTAs that may share a row. 1 is the path of GPUs without clusters.
  std::int32_t max_cluster = 16;
};

/// The device memory that a back end allocates when it is made.
std::int64_t device_bytes(const DeviceOptions& options);

/// The CUDA back end. The device does its work in the order of the calls, whatever their streams.
/// One thread uses it at a time, except as `wait` says. In a build without CUDA, `create` fails.
class DeviceBackend {
 public:
  /// A listed step in flight.
  enum class Ticket : std::int32_t {};
  static constexpr int max_steps_in_flight = 4;

  static Result<std::unique_ptr<DeviceBackend>> create(const DeviceOptions& options);

  /// Waits for the steps in flight.
  virtual ~DeviceBackend() = default;

  /// Queues changes to slots. Replays of a recorded array step see them if they follow on `stream`;
  /// without one, it waits until the changes are made.
  virtual Status update(const SlotUpdates& updates, std::optional<void*> stream) = 0;

  /// Waits for the device, and reads a slot's tokens from position `first` on.
  virtual Result<const cuda::SlotExport*> fetch(std::int32_t slot, std::int32_t first) = 0;

  /// Queues a step that has passed `checked`, or records it if its stream is capturing a graph.
  /// After `invalid_argument` nothing has happened; after any other failure no slot is to be
  /// trusted.
  virtual Status step(const ArrayStep& step) = 0;

  /// Queues a step on its stream without waiting for the device, and copies all that it needs from
  /// host memory. `busy` if no ticket is free. After `invalid_argument` or `busy` no slot has
  /// changed; after any other failure the step's slots must be loaded anew.
  virtual Result<Ticket> launch(const DeviceStep& step) = 0;

  /// Whether `wait` would return at once.
  virtual bool finished(Ticket ticket) = 0;

  /// Waits for the step, and says whether the device ran it. Another thread may call it too, until
  /// the ticket is released; with `sleep` it gives up its core and wakes a little later.
  virtual Status wait(Ticket ticket, bool sleep = false) = 0;

  /// After a successful `wait`, for rows that were reached. `result` also fills the row's
  /// `Outputs::event_mask` and `named_logprobs`, which must still be valid.
  virtual const DrawResult& result(Ticket ticket, std::int32_t row) const = 0;
  virtual const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const = 0;
  virtual std::span<const std::byte> download(Ticket ticket, std::int32_t index) const = 0;

  /// Frees the ticket. The step need not have finished: its buffers are reused only once it has.
  virtual void release(Ticket ticket) = 0;

  /// Copies a row of logits, in the stream's order, to a buffer that is allocated when `place` is
  /// first used. Places count from 0.
  virtual Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                                       void* stream) = 0;

  /// See `Sampler::record`.
  virtual Status record(std::int32_t rows, void* stream) = 0;
};

/// Whether the handle is `cudaStreamPerThread`, which names another stream on each thread. A row on
/// it cannot be left for a later call to launch.
inline bool is_per_thread(const void* stream) {
  return reinterpret_cast<std::uintptr_t>(stream) == 2;
}

}  // namespace tombola::kernels
