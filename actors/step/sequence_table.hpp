#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/step/slot.hpp"

namespace tombola::actors {

/// The slots of a loop, their ids, and the limits on what they hold together.
class SequenceTable {
 public:
  explicit SequenceTable(std::int32_t max_sequences);

  /// Open and closed.
  std::list<Slot>& slots() { return slots_; }

  /// Null for an id that is unknown or closed.
  Slot* find(SequenceId id);

  /// The slot that `find` gave last, if it is still open. A host with one sequence asks for it
  /// again.
  Slot* last_found() const { return last_found_; }

  std::size_t max_sequences() const { return max_sequences_; }
  std::size_t open_count() const { return by_id_.size(); }

  /// Whether so many closed slots wait for the actors that the loop should free the next itself.
  bool has_many_closed() const { return slots_.size() - open_count() > most_closed(); }

  /// Counts the state of new sequences towards the limit, or answers `busy`. Safe on any thread.
  Status reserve(std::int64_t state_bytes, bool has_processor);
  void release(std::int64_t state_bytes) noexcept { state_bytes_ -= state_bytes; }

  /// Gives each id a slot, which takes over that much reserved state. If it throws, none has one.
  std::vector<Slot*> open(std::span<const SequenceId> ids, std::int64_t state_bytes_each,
                          bool has_processor);

  /// Counts what the sequence, which is at home, has come to hold by gaining tokens.
  void note_tokens(Slot& slot, std::size_t tokens) noexcept;

  /// `busy` if the sequence has grown past the limit on all state, until others have closed.
  Status room_to_grow(Slot& slot) const;

  /// Makes the id stale, and frees its number. A device does its work in order, so a step in
  /// flight is over before the number is used again.
  void close(Slot& slot) noexcept;

  /// Frees a closed slot and all that it holds.
  void erase(Slot& slot) noexcept;

  // Each open sequence can have a number below `max_sequences`.

  /// Any that is free. A placed sequence may take it away again.
  void give_number(Slot& slot) noexcept;

  /// Refuses these numbers if one is out of range, or is a placed sequence's.
  Status check_free(std::int32_t first, std::size_t count) const;
  void place(Slot& slot, std::int32_t number) noexcept;

  /// The placed sequence that has the number, or null.
  Slot* placed(std::int32_t number) const;

  /// Visits the numbers that have been given up, until `forget_vacated` or `keep_number`. A device
  /// must empty those slots.
  template <class Visit>
  void for_each_vacated(Visit visit) const {
    for (const std::int32_t number : vacated_) {
      if (numbers_[number].is_vacated) visit(number);
    }
  }
  void forget_vacated() noexcept;
  void keep_number(std::int32_t number) noexcept { numbers_[number].is_vacated = false; }

 private:
  struct Number {
    Slot* holder = nullptr;
    bool is_vacated = false;
    bool in_free_list = true;  ///< It may have been placed since.
    bool in_vacated_list = false;
  };

  void give_up_number(Slot& slot) noexcept;

  /// In a small table too, every preprocessor may be at work on a closed sequence.
  std::size_t most_closed() const { return max_sequences_ + 16; }

  std::size_t max_sequences_;
  Slot* last_found_ = nullptr;
  std::list<Slot> slots_;
  std::unordered_map<SequenceId, Slot*> by_id_;
  std::vector<Number> numbers_;
  std::vector<std::int32_t> free_;
  std::vector<std::int32_t> vacated_;
  std::atomic<std::int64_t> state_bytes_ = 0;
  std::atomic<std::size_t> closed_with_processor_ = 0;
};

}  // namespace tombola::actors
