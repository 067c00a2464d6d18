#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "actors/step/device_rows.hpp"
#include "actors/step/device_slots.hpp"
#include "actors/step/rows.hpp"

namespace tombola::actors {

class DeviceWatcher;

/// The listed steps that a loop has on the device. Their sequences stay with the loop, which
/// commits the tokens and makes the events when a step completes. Steps complete in the order of
/// their launch.
class DeviceSteps {
 public:
  DeviceSteps(std::unique_ptr<kernels::DeviceBackend> backend,
              const kernels::DeviceOptions& options, Dispatcher& dispatcher, SequenceTable& table,
              Rows& rows, bool may_watch);
  DeviceSteps(const DeviceSteps&) = delete;
  DeviceSteps& operator=(const DeviceSteps&) = delete;
  ~DeviceSteps();

  /// An entry whose sequence is away is parked. After a failure, no row is booked.
  Status launch(const Step& step, std::span<Entry> entries, StepKind kind);

  /// Launches the parked rows whose sequences have come back, each on its step's stream.
  void launch_queued() noexcept;

  Status edit_in_place(const Step& step, std::span<Entry> entries);

  Status score(const kernels::ScoreInput& input, std::span<Event> events);
  Status record(std::int32_t rows, void* stream) { return backend_->record(rows, stream); }
  kernels::DeviceBackend& backend() { return *backend_; }
  DeviceSlots& slots() { return slots_; }

  bool in_flight() const { return pending_count_ > 0; }
  bool oldest_finished();

  /// Waits for the oldest step, and finishes its rows.
  void complete_oldest() noexcept;

  /// From now on, the end of a posted step raises the wake-up. False if no thread may be started.
  bool watch() noexcept;
  bool watching() const { return watcher_ != nullptr; }

 private:
  using Ticket = kernels::DeviceBackend::Ticket;
  static constexpr std::size_t max_pending = kernels::DeviceBackend::max_steps_in_flight;

  struct Chain {
    Slot* slot = nullptr;
    std::int32_t first_row = 0;
    std::int32_t first_download = 0;
  };

  struct PendingStep {
    Ticket ticket{};
    std::int64_t launched_ns = 0;
    std::vector<Chain> chains;
  };

  Status check_size(const Step& step) const;
  void begin_step();
  void add_entry(Memory mask_memory, Entry& entry, Token* tokens_out);
  bool add_row(Slot& slot, Memory mask_memory, Token* tokens_out);
  void launch_first_queued() noexcept;
  void note_submitted(const Result<Ticket>& ticket, StepKind kind) noexcept;
  void finish_unlaunched(Slot& slot, const Status& status) noexcept;
  Result<Ticket> launch_rows(kernels::DeviceStep step);
  void complete_row(const Chain& chain, Ticket ticket, const Status& outcome) noexcept;
  void take_results(const Chain& chain, Ticket ticket);

  std::unique_ptr<kernels::DeviceBackend> backend_;
  kernels::DeviceOptions options_;
  Dispatcher& dispatcher_;
  DeviceSlots slots_;
  Rows& rows_;
  bool may_watch_;
  DeviceRows device_rows_;
  std::vector<Chain> chains_;  ///< Of the step being built.
  std::array<PendingStep, max_pending> pending_;
  std::size_t oldest_ = 0;
  std::size_t pending_count_ = 0;
  std::unique_ptr<DeviceWatcher> watcher_;
};

}  // namespace tombola::actors
