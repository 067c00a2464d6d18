#pragma once

// Random array steps, made on the CPU and then on a device, whose results must be the same.

#include <functional>
#include <map>
#include <string>

#include "actors/step/step_loop.hpp"
#include "tests/runtime/array_data.hpp"
#include "tests/support/random_cases.hpp"

namespace tombola::testing {

/// Rows of logits that favour a few low ids, so that histories repeat themselves.
struct RowPool {
  static constexpr Token alphabet = 8;

  /// `padding` entries follow each row. The last row holds a NaN.
  RowPool(std::int32_t size, DType type, std::int32_t padding);

  Logits view(const void* data) const;

  Vocabulary vocabulary;
  DType dtype;
  std::int32_t rows = 40;
  std::int32_t stride;
  std::vector<std::byte> bytes;
  std::vector<float> probabilities;  ///< For 64 draft tokens.
};

/// Every rule that reads a history, on top of random stages.
Request random_request(Random& random);

class MixedSteps {
 public:
  static constexpr std::int32_t longest_draft = 5;

  /// The two loops have room for `slots` sequences, and `device_pool` is where the device has the
  /// pool's bytes.
  MixedSteps(const RowPool& pool, actors::StepLoop& cpu, actors::StepLoop& device,
             const void* device_pool, TestMemory& memory, std::int32_t slots, std::uint64_t seed);

  /// Makes several steps, with joins and leaves between them. The device is given them all before
  /// any result is read. Returns the first difference, or an empty string.
  std::string run_ahead();

  std::int64_t tokens = 0;
  std::int64_t accepted_drafts = 0;
  std::map<EntryStatus, std::int64_t> statuses;

 private:
  /// One of the two loops, and the sequence in each of its slots.
  struct Side {
    actors::StepLoop& loop;
    std::vector<SequenceId> sequences;
    void* stream = nullptr;
  };

  /// It is called for the CPU at once, and for the device later. It returns what must be the same.
  using Call = std::function<std::string(Side&)>;

  void on_both(const Call& call);
  void replace_some();
  void change_one();
  void add_step();
  ArrayData random_data();
  void add_drafts(ArrayData& data);
  void spoil(ArrayData& data);

  const RowPool& pool_;
  Side cpu_;
  Side device_;
  const void* device_pool_;
  TestMemory& memory_;
  TestMemory host_memory_{Memory::host};
  Random random_;
  std::vector<bool> is_over_;  ///< For each slot.
  std::vector<std::function<std::string()>> calls_;
  std::vector<std::function<std::string()>> checks_;
};

}  // namespace tombola::testing
