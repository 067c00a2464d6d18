#pragma once

#include <memory>
#include <span>
#include <vector>

#include "actors/step/sequence_table.hpp"

namespace tombola::actors {

/// The slots of one beam search. For a step, the search and every beam's task travel inside the
/// first beam's, so one thread draws all the rows, chooses, forks and commits.
class BeamGroup {
 public:
  BeamGroup(const Params& params, std::vector<Slot*> members);

  /// Once the group has ended, a member's slot may have gone to another sequence.
  std::span<Slot* const> members() const { return members_; }

  /// Not while the group is packed.
  bool live(std::size_t beam) const { return search_->live(beam); }

  bool ended() const { return !ending_.ok(); }
  const Status& ending() const { return ending_; }
  void cancel() noexcept;

  /// Whether every member is at home, with its row ordered or drawn.
  bool complete() const;

  /// Returns the slot whose task now holds the group.
  Slot& pack() noexcept;

  /// The first beam's task is at home. Sends the others there, each with one event for the host.
  void unpack() noexcept;

 private:
  std::unique_ptr<kernels::BeamSearch> search_;
  std::vector<Slot*> members_;
  Status ending_;  ///< What a row gets once the search is over.
};

}  // namespace tombola::actors
