#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "tombola/logits.hpp"
#include "tombola/request.hpp"

namespace tombola {

/// One sequence's part in a step. The pointers are borrowed as long as the logits are.
struct Row {
  SequenceId sequence{};
  std::int32_t index = 0;  ///< Its row of the logits. With a draft, the first of several.
  /// A grammar mask in xgrammar's layout, where a set bit allows: ceil(V / 32) words for each row.
  const std::int32_t* mask = nullptr;
  /// Tokens to verify against rows `index` to `index + draft.size()`.
  std::span<const Token> draft;
  /// V probabilities for each draft token, where the logits are. They select rejection sampling;
  /// without them a draft must equal the token that plain decoding draws.
  const float* draft_probabilities = nullptr;
  /// If set, receives the V probabilities that the row is drawn from, where the logits are.
  /// With a draft, there must be room for each of its rows.
  float* probabilities = nullptr;
  /// If set, these receive the token's logprob in that distribution, its entropy in nats, and the
  /// tokens that survived the stages, laid out as `mask` is. They too lie where the logits are,
  /// with room for each row of a draft, and they need no parameter of the request.
  float* processed_logprob = nullptr;
  float* entropy = nullptr;
  std::int32_t* sampling_mask = nullptr;
  /// If set, the row takes this token and draws none, but reports all that a draw of it would.
  std::optional<Token> forced_token;
};

struct Step {
  Logits logits;
  std::span<const Row> rows;  ///< Sequences that are not listed are untouched.
  /// If false the tokens are only reported: the host commits one, draws again, or does neither.
  bool commit = true;
  /// Marks a draft model's draws for rejection sampling, which must not share random numbers with
  /// their verification. Drafts that must equal the target's tokens should share them: leave it
  /// off.
  bool proposal = false;
  /// How many tokens the host has already drawn and rejected at this position. Each value has its
  /// own random numbers, so that a rejection does not bias the next draw.
  std::uint32_t attempt = 0;
  Memory mask_memory = Memory::host;
  /// For device logits: if set, the token of `rows[i]` is also written to `device_tokens[i]`, in
  /// stream order, for the next forward pass to read. A row with a draft takes one more entry for
  /// each draft token. A row that fails, or is not reached, writes 0. Not for beams.
  Token* device_tokens = nullptr;
  /// For device logits: if set, it is called in place of our launch, and must launch on
  /// `logits.stream` a CUDA graph into which the draw was recorded.
  std::function<void()> launch_graph;
};

}  // namespace tombola
