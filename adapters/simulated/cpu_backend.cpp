#include <thread>
#include <tuple>
#include <utility>

#include "adapters/simulated/backend.hpp"

namespace tombola::simulated {
namespace {

using Clock = std::chrono::steady_clock;

/// Leaves the core free, as a pass on an accelerator does, yet ends on time: a sleep overshoots.
void wait_until(Clock::time_point end) {
  constexpr std::chrono::microseconds overshoot{150};
  std::this_thread::sleep_until(end - overshoot);
  while (Clock::now() < end) {
  }
}

std::int64_t to_ns(Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const SimulatedOptions& options)
      : options_(options),
        pool_(make_pool(options)),
        digests_(options.max_sequences),
        times_(logged_passes) {}

  Result<Logits> run(std::span<const Chunk> chunks, std::span<const std::int32_t> slots,
                     std::int64_t pass) override {
    const Clock::time_point start = Clock::now();
    rows_.clear();
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      const Chunk& chunk = chunks[i];
      if (chunk.device_token != nullptr) {
        return Status{Code::invalid_argument, "device_token: this model runs on the CPU"};
      }
      std::uint64_t& digest = digests_[slots[i]];
      if (chunk.position == 0) digest = 0;
      std::int32_t position = chunk.position;
      for (const Token token : chunk.tokens) digest += token_digest(position++, token);
      if (!chunk.wants_logits) continue;
      const std::size_t row = pool_row(digest, options_.pool_rows);
      rows_.push_back(pool_.data() + row * options_.vocabulary_size);
    }
    wait_until(start + options_.forward_time);
    times_[pass % logged_passes] = {to_ns(start), to_ns(Clock::now())};
    return Logits{.row_pointers = rows_};
  }

  Status copy_slot(std::int32_t from, std::int32_t to) override {
    digests_[to] = digests_[from];
    return {};
  }

  Token* device_tokens(std::int32_t /*count*/) override { return nullptr; }

  Status read_times(std::int64_t first, std::span<SimulatedPass> passes) override {
    for (SimulatedPass& pass : passes) {
      std::tie(pass.start_ns, pass.end_ns) = times_[first++ % logged_passes];
    }
    return {};
  }

 private:
  SimulatedOptions options_;
  std::vector<float> pool_;
  std::vector<std::uint64_t> digests_;
  std::vector<const void*> rows_;
  std::vector<std::pair<std::int64_t, std::int64_t>> times_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const SimulatedOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace tombola::simulated
