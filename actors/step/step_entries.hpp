#pragma once

#include <span>
#include <vector>

#include "actors/step/sequence_table.hpp"

namespace tombola::actors {

/// A row of a well-formed step, matched with its sequence.
struct Entry {
  const Row* row = nullptr;
  Slot* slot = nullptr;  ///< Null if the row is not to be drawn: it is refused, or an idle beam's.
  Status refusal;
};

/// Matches the rows of steps with the slots of a table.
class StepEntries {
 public:
  StepEntries(SequenceTable& table, std::int32_t vocabulary_size)
      : table_(table), vocabulary_size_(vocabulary_size) {}

  /// Fails if the step is malformed, and changes no sequence in any case. The step has passed
  /// `check_step`, and none of its sequences has a row in flight.
  /// Only the rows of an array step may name placed sequences.
  Status match(const Step& step, bool from_arrays);

  std::span<Entry> entries() { return entries_; }

  /// The most events that the step can give.
  std::size_t max_events() const { return max_events_; }

  /// Copies into the slot what its row needs of the step.
  void write_input(const Step& step, const Row& row, Slot& slot) const;

 private:
  Status match_beams(const Step& step, Entry& entry);

  SequenceTable& table_;
  std::int32_t vocabulary_size_;
  std::vector<Entry> entries_;
  std::size_t max_events_ = 0;
  std::uint64_t step_number_ = 0;
};

}  // namespace tombola::actors
