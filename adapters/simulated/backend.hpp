#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "kernels/stages/portable.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::simulated {

inline constexpr std::int64_t logged_passes = 1 << 16;

/// SplitMix64's finaliser.
TOMBOLA_SHARED std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// A sequence's whole "KV cache" is the sum of these, so it does not depend on the chunking.
TOMBOLA_SHARED std::uint64_t token_digest(std::int32_t position, Token token) {
  return scramble((static_cast<std::uint64_t>(position + 1) << 32) |
                  static_cast<std::uint32_t>(token));
}

TOMBOLA_SHARED std::int32_t pool_row(std::uint64_t digest, std::int32_t pool_rows) {
  return static_cast<std::int32_t>(scramble(digest) % static_cast<std::uint64_t>(pool_rows));
}

/// `pool_rows` rows of `vocabulary_size` logits, end to end.
std::vector<float> make_pool(const SimulatedOptions& options);

std::vector<std::string> make_words(std::int32_t count);

/// Where the digests live and the passes run. The chunks have been checked.
class Backend {
 public:
  virtual ~Backend() = default;

  /// `slots[i]` holds the digest of `chunks[i]`; a chunk at position 0 starts it anew.
  virtual Result<Logits> run(std::span<const Chunk> chunks, std::span<const std::int32_t> slots,
                             std::int64_t pass) = 0;
  virtual Status copy_slot(std::int32_t from, std::int32_t to) = 0;
  virtual Token* device_tokens(std::int32_t count) = 0;

  /// Fills in the times of consecutive passes, of which the first has the number `first`.
  virtual Status read_times(std::int64_t first, std::span<SimulatedPass> passes) = 0;
};

std::unique_ptr<Backend> make_cpu_backend(const SimulatedOptions& options);
Result<std::unique_ptr<Backend>> make_cuda_backend(const SimulatedOptions& options);

}  // namespace tombola::simulated
