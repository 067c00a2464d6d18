#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "kernels/stages/draw_input.hpp"
#include "kernels/stages/edit.hpp"
#include "tombola/logits.hpp"

namespace tombola::kernels {

/// One row in device memory, with what is to be done to it. To score, it has no mask or slot.
struct DeviceRow {
  static constexpr std::int32_t no_slot = -1;

  DrawInput input;
  const void* logits = nullptr;
  const std::int32_t* mask = nullptr;
  Token* token_out = nullptr;  ///< Device memory. Gets 0 if the row fails or is not reached.

  /// The device's table of edits for this sequence. The rows of a step have different slots, except
  /// within a chain.
  std::int32_t slot = no_slot;
  EditRule rule;
  bool clear_slot = false;              ///< Before `changes`. Not for a chained row.
  std::span<const EditChange> changes;  ///< Each token at most once. They stay in the slot.

  /// The row continues the one before it, and takes that one's steering. It is drawn, and its
  /// changes are made, only if that one accepted its draft.
  bool chained = false;
};

struct DeviceStep {
  std::span<const DeviceRow> rows;
  DType dtype = DType::f32;
  Memory mask_memory = Memory::host;
  void* stream = nullptr;
  bool edit_in_place = false;  ///< Write the edited logits back, and draw nothing.
  const std::function<void()>* launch_graph = nullptr;  ///< See `Step::launch_graph`.
};

struct DeviceOptions {
  std::int32_t device = 0;
  std::int32_t vocabulary_size = 0;
  std::int32_t slots = 0;
  std::int32_t max_rows = 0;  ///< In one step.
  /// The most CTAs that may share a row. 1 is the path of GPUs without clusters.
  std::int32_t max_cluster = 8;
};

/// The CUDA back end. Its memory is allocated when it is made, but for `copy_row`'s. One thread
/// uses it at a time, except as `wait` says. In a build without CUDA, `create` fails.
class DeviceBackend {
 public:
  /// A step in flight.
  enum class Ticket : std::int32_t {};
  static constexpr int max_steps_in_flight = 4;

  static Result<std::unique_ptr<DeviceBackend>> create(const DeviceOptions& options);

  /// Waits for the steps in flight.
  virtual ~DeviceBackend() = default;

  /// Queues a step on its stream without waiting for the device, and copies all that it needs from
  /// host memory. `busy` if no ticket is free. After `invalid_argument` or `busy` no slot has
  /// changed; after any other failure the step's slots must be cleared before they are used again.
  virtual Result<Ticket> launch(const DeviceStep& step) = 0;

  /// Whether `wait` would return at once.
  virtual bool finished(Ticket ticket) = 0;

  /// Waits for the step, and says whether the device ran it. Another thread may call it too, until
  /// the ticket is released; with `sleep` it gives up its core and wakes a little later.
  virtual Status wait(Ticket ticket, bool sleep = false) = 0;

  /// After a successful `wait`. A chained row that was not reached has none. `result` also fills the row's `Outputs::event_mask` and `named_logprobs`, which must still be valid.
  virtual const DrawResult& result(Ticket ticket, std::int32_t row) const = 0;
  virtual const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const = 0;

  /// Frees the ticket. The step need not have finished: its buffers are reused only once it has.
  virtual void release(Ticket ticket) = 0;

  /// Copies a row of logits, in the stream's order, to a buffer that is allocated when `place` is
  /// first used. Places count from 0.
  virtual Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                                       void* stream) = 0;

  /// See `Sampler::record`.
  virtual Status record(std::int32_t rows, void* stream) = 0;
};

}  // namespace tombola::kernels
