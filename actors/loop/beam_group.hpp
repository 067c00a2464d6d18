#pragma once

#include <span>
#include <vector>

#include "actors/loop/sequence_table.hpp"
#include "actors/sequence/beam_search.hpp"

namespace tombola::actors {

/// The sequences of one beam search. Its rows are drawn like any others, wherever there is a free
/// thread, and commit nothing. When the last is back, the group chooses, forks and commits.
class BeamGroup {
 public:
  BeamGroup(const Params& params, std::vector<Slot*> members);

  /// Once the group has ended, a member's slot may have gone to another sequence.
  std::span<Slot* const> members() const { return members_; }
  bool live(std::size_t beam) const { return search_.live(beam); }

  bool ended() const { return !ending_.ok(); }
  const Status& ending() const { return ending_; }
  void cancel() noexcept;

  /// Whether every member's row is back.
  bool complete() const;

  /// Replaces the events of the members' parcels with one each for the host.
  void advance() noexcept;

 private:
  Status choose();
  void finish();

  BeamSearch search_;
  std::vector<Slot*> members_;
  Status ending_;  ///< What a row gets once the search is over.
};

}  // namespace tombola::actors
