#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

#include "actors/step/step_loop.hpp"
#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/cuda/host/device_backend.hpp"

namespace tombola::testing {

/// A device that keeps a table for each slot, knows nothing but the changes that it is sent, and
/// draws with the CPU kernels. It throws if the loop breaks a rule of `DeviceBackend`.
class FakeDevice final : public kernels::DeviceBackend {
 public:
  explicit FakeDevice(const kernels::DeviceOptions& options,
                      kernels::Isa isa = kernels::supported_isas().back());

  Result<Ticket> launch(const kernels::DeviceStep& step) override;
  bool finished(Ticket ticket) override;
  Status wait(Ticket ticket, bool sleep) override;
  const kernels::DrawResult& result(Ticket ticket, std::int32_t row) const override;
  const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const override;
  void release(Ticket ticket) override;
  Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                               void* stream) override;
  Status record(std::int32_t rows, void* stream) override;

  /// While it is held, no step finishes. Safe on any thread.
  void hold(bool held);

  Status next_launch;  ///< A failure here, or below, is reported once.
  Status next_wait;
  Status next_copy;
  std::size_t last_change_count = 0;
  std::int32_t launches = 0;

 private:
  struct Run {
    bool taken = false;
    Status outcome;
    std::vector<std::optional<kernels::DrawResult>> results;
    std::vector<std::vector<TokenLogprob>> tops;
  };

  void apply_changes(const kernels::DeviceRow& row);

  kernels::DeviceOptions options_;
  kernels::CpuBackend backend_;
  std::vector<kernels::EditTable> tables_;
  std::array<Run, max_steps_in_flight> runs_;
  std::map<std::int32_t, std::vector<std::byte>> row_copies_;
  std::mutex mutex_;
  std::condition_variable released_;
  bool held_ = false;
};

struct DeviceLoop {
  DeviceLoop(const Vocabulary& vocabulary, std::int32_t workers, std::int32_t max_sequences = 64,
             kernels::Isa isa = kernels::supported_isas().back(),
             std::chrono::microseconds processor_timeout = std::chrono::minutes(1));

  FakeDevice* device = nullptr;
  std::unique_ptr<actors::StepLoop> loop;
};

}  // namespace tombola::testing
