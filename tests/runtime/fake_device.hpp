#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

#include "actors/step/step_loop.hpp"
#include "kernels/cpu/cpu_draw.hpp"
#include "kernels/cuda/host/staging.hpp"

namespace tombola::testing {

/// A device whose memory is the host's. It runs the GPU's own code for slots, with a CTA of one
/// thread, and draws with the CPU kernels. It throws if the loop breaks a rule of `DeviceBackend`.
class FakeDevice final : public kernels::DeviceBackend {
 public:
  explicit FakeDevice(const kernels::DeviceOptions& options,
                      kernels::Isa isa = kernels::supported_isas().back());

  Status update(const kernels::SlotUpdates& updates, std::optional<void*> stream) override;
  Result<const kernels::cuda::SlotExport*> fetch(std::int32_t slot, std::int32_t first) override;
  Status step(const ArrayStep& step) override;
  Result<Ticket> launch(const kernels::DeviceStep& step) override;
  bool finished(Ticket ticket) override;
  Status wait(Ticket ticket, bool sleep) override;
  const kernels::DrawResult& result(Ticket ticket, std::int32_t row) const override;
  const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const override;
  std::span<const std::byte> download(Ticket ticket, std::int32_t index) const override;
  void release(Ticket ticket) override;
  Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                               void* stream) override;
  Status record(std::int32_t rows, void* stream) override;

  /// While it is held, no step finishes. Safe on any thread.
  void hold(bool held);

  std::int32_t taken_pages() const { return *state_.taken_count; }

  Status next_launch;  ///< A failure here, or below, is reported once.
  Status next_wait;
  Status next_copy;
  std::size_t words_sent = 0;  ///< In all updates so far.
  std::int32_t launches = 0;
  std::int32_t waits = 0;  ///< Calls that would have waited for a real device.

 private:
  struct Run {
    bool taken = false;
    Status outcome;
    kernels::cuda::StagedStep step;
    std::vector<std::byte> memory;
  };

  void draw_all(const kernels::cuda::DrawLaunch& launch,
                std::span<const kernels::cuda::RowDescriptor> descriptors);
  kernels::DrawResult draw(const kernels::cuda::RowDescriptor& descriptor, bool only_edits);
  void commit_all(std::int32_t entries);

  kernels::DeviceOptions options_;
  kernels::CpuBackend backend_;
  std::shared_ptr<std::byte> memory_;
  kernels::cuda::DeviceState state_;
  kernels::cuda::Scratch scratch_{};
  kernels::cuda::SlotExport export_;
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

  /// It sets `cuda_device` and `make_device`.
  DeviceLoop(actors::LoopOptions options, std::int32_t workers,
             kernels::Isa isa = kernels::supported_isas().back());

  FakeDevice* device = nullptr;
  std::unique_ptr<actors::StepLoop> loop;
};

}  // namespace tombola::testing
