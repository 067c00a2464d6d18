#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "tests/reliability/scenario/callbacks.hpp"
#include "tests/reliability/scenario/random.hpp"
#include "tests/runtime/fake_device.hpp"

namespace tombola::testing {

/// What outlives a loop's device.
struct DeviceLog {
  std::int32_t fault_odds = 0;
  std::atomic<std::int64_t> failed_rows = 0;
};

/// A `FakeDevice` whose steps take time, and sometimes fail.
class FaultyDevice final : public kernels::DeviceBackend {
 public:
  FaultyDevice(const kernels::DeviceOptions& options, Callbacks& callbacks, DeviceLog& log,
               Random random)
      : fake_(options), slots_(options.slots), callbacks_(callbacks), log_(log), random_(random) {}
  ~FaultyDevice() override;

  Status update(const kernels::SlotUpdates& updates, std::optional<void*> stream) override;
  Result<const kernels::cuda::SlotExport*> fetch(std::int32_t slot, std::int32_t first) override {
    return fake_.fetch(slot, first);
  }
  Status step(const ArrayStep& step) override;
  Result<Ticket> launch(const kernels::DeviceStep& step) override;
  bool finished(Ticket ticket) override { return Clock::now() >= run(ticket).end; }
  Status wait(Ticket ticket, bool sleep) override;
  const kernels::DrawResult& result(Ticket ticket, std::int32_t row) const override {
    return fake_.result(ticket, row);
  }
  const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const override {
    return fake_.top_logprobs(ticket, row);
  }
  std::span<const std::byte> download(Ticket ticket, std::int32_t index) const override {
    return fake_.download(ticket, index);
  }
  void release(Ticket ticket) override { fake_.release(ticket); }
  Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                               void* stream) override;
  Status record(std::int32_t rows, void* stream) override { return fake_.record(rows, stream); }

  /// Whether a step that has not ended has this row.
  bool reads(const void* logits) const;

 private:
  struct Run {
    Clock::time_point end;
    std::vector<const void*> logits;
  };

  Run& run(Ticket ticket) { return runs_.at(static_cast<std::size_t>(ticket)); }

  FakeDevice fake_;
  std::int32_t slots_;
  Callbacks& callbacks_;
  DeviceLog& log_;
  Random random_;
  std::array<Run, max_steps_in_flight> runs_;
  Clock::time_point last_end_;
};

}  // namespace tombola::testing
