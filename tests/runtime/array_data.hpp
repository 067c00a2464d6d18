#pragma once

// The arrays of an array step, and the memory that they are put in.

#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "tombola/array_step.hpp"

namespace tombola::testing {

/// Host memory, which a fake device takes for its own. The tests on a GPU derive from it.
class TestMemory {
 public:
  explicit TestMemory(Memory kind) : memory(kind) {}
  TestMemory(const TestMemory&) = delete;
  TestMemory& operator=(const TestMemory&) = delete;
  virtual ~TestMemory() = default;

  /// A copy that lasts until `clear`. If `pinned`, it is in host memory that a device can read.
  virtual void* put(std::span<const std::byte> bytes, bool /*pinned*/) {
    return copies_.emplace_back(bytes.begin(), bytes.end()).data();
  }
  /// Waits for the steps so far.
  virtual void get(std::span<std::byte> to, const void* from) {
    std::memcpy(to.data(), from, to.size());
  }
  virtual void clear() { copies_.clear(); }

  Memory memory;
  void* stream = nullptr;

 private:
  std::vector<std::vector<std::byte>> copies_;
};

/// What a step wrote. An array that it was not given is empty.
struct ArrayResults {
  std::vector<std::int64_t> tokens;
  std::vector<std::int32_t> counts, path, ranks, top_tokens, sampling_mask;
  std::vector<EntryStatus> status;
  std::vector<float> logprobs, top_logprobs, token_logprobs, processed_logprob, entropy;

  /// Clears what stands at positions that gave no token, since that means nothing.
  void clear_unreached();
  bool operator==(const ArrayResults&) const = default;
};

/// A step's inputs. An empty array is left out.
struct ArrayData {
  std::vector<std::int32_t> slots, index;
  std::vector<std::uint8_t> skip;
  std::int32_t draft_width = 0;
  std::vector<std::int64_t> drafts;
  std::vector<std::int32_t> parents, mask;
  std::int32_t mask_words = 0;
  bool on_host = false;  ///< All of those stay in host memory.
  bool wide_tokens = true;
  bool wants_logprobs = false;  ///< With lists of three, and two named tokens.
  bool wants_summaries = false;

  /// Puts the inputs, and room for the outputs, into the memory.
  ArrayStep put(Logits logits, std::int32_t vocabulary_size, TestMemory& memory) const;
};

ArrayResults results_of(const ArrayStep& step, std::int32_t vocabulary_size, TestMemory& memory);

}  // namespace tombola::testing
