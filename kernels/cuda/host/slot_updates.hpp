#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/slots/update.hpp"
#include "kernels/history/history.hpp"

namespace tombola::kernels {

/// A sequence as a slot needs it. The history need not have been planned.
struct SlotSequence {
  const History& history;
  const Program& program;
  std::uint64_t seed = 0;
  std::int32_t sample = 0;
  Steering steering;
  bool is_placed = false;
};

/// A batch of changes to a device's slots. A slot may be cleared, and may have one other change.
/// If a function throws, it has added no change. The buffers are reused from batch to batch.
class SlotUpdates {
 public:
  void reset();
  bool empty() const { return clears_.empty() && changes_.empty(); }

  /// `failure` is what array steps then hear from the slot, if not `no_sequence`.
  void clear(std::int32_t slot, EntryStatus failure = EntryStatus::ok);
  void load(std::int32_t slot, const SlotSequence& sequence);

  /// The slot has the first `kept` tokens of the sequence. It has more only if `rolled_back`.
  void amend(std::int32_t slot, const SlotSequence& sequence, std::int32_t kept, bool rolled_back);

  /// The clears come first, so that the other changes find their pages free.
  std::span<const cuda::SlotUpdate> clears() const { return clears_; }
  std::span<const cuda::SlotUpdate> changes() const { return changes_; }
  std::span<const std::uint32_t> words() const { return words_; }

 private:
  cuda::SlotUpdate::Words add_tokens(const Tokens& tokens, std::int32_t first);
  cuda::SlotUpdate::Words add_matches(const History& history);
  cuda::SlotUpdate::Words add_fixed_edits(const History& history, cuda::SlotRules& rules);

  std::vector<cuda::SlotUpdate> clears_;
  std::vector<cuda::SlotUpdate> changes_;
  std::vector<std::uint32_t> words_;
};

}  // namespace tombola::kernels
