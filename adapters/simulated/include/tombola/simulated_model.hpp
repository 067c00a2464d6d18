#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "tombola/model.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola {

/// How steeply a row's logits fall with rank. `mixed` takes rows of both kinds.
enum class RowShape : std::uint8_t { confident, unsure, mixed };

struct SimulatedOptions {
  std::int32_t vocabulary_size = 128256;
  RowShape shape = RowShape::mixed;
  /// Every row is one of this many. Few make the output repeat; many keep rows out of the caches.
  std::int32_t pool_rows = 64;
  std::chrono::microseconds forward_time{0};  ///< The least that a pass takes.
  std::int32_t max_sequences = 256;
  std::int64_t kv_tokens = std::numeric_limits<std::int64_t>::max();  ///< Over all sequences.
  /// If set, passes run on a stream of the model's own, and the logits stay on that device.
  std::optional<std::int32_t> cuda_device;
};

/// One forward pass, on the clock of the processor that ran it.
struct SimulatedPass {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::int32_t rows = 0;
  std::int32_t tokens = 0;
};

/// A model without weights. A row depends on every token of its sequence and on nothing else, on
/// the CPU and the GPU alike, so one wrong token changes all that follows. It refuses a chunk that
/// does not continue its sequence. One thread uses it at a time.
class SimulatedModel final : public Model {
 public:
  static Result<std::unique_ptr<SimulatedModel>> create(const SimulatedOptions& options = {});
  ~SimulatedModel() override;

  Result<Logits> forward(const Batch& batch) override;
  void release(SequenceId sequence) override;
  bool reserve(SequenceId sequence, std::int32_t length) override;
  Status fork(SequenceId from, SequenceId to) override;
  Token* device_tokens(std::int32_t count) override;
  bool keeps_previous_logits() const override { return true; }

  /// Made-up words, and no end token.
  Vocabulary vocabulary() const;

  std::int32_t live_sequences() const;

  /// The passes since the last call, oldest first, or the latest 65,536. Waits for the device.
  Result<std::vector<SimulatedPass>> take_passes();

 private:
  struct State;
  explicit SimulatedModel(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace tombola
