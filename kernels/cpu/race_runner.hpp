#pragma once

#include "kernels/stages/race.hpp"

namespace tombola::kernels {

/// Runs one level of a race on the CPU. It is quickest if the entrants come in id order.
class RaceRunner {
 public:
  RaceRunner(std::uint64_t bits, RaceLevel level) : race_{bits, level} {}

  void enter(std::uint64_t amount, std::int32_t id) {
    if (amount == 0) return;
    if (const std::int32_t group = id / Race::ids_per_call; group != group_) {
      group_ = group;
      words_ = race_.words(group);
    }
    const std::uint32_t word = Race::word_of(words_, id);
    if (!Race::may_reach(leading_value_, amount, word)) return;
    leader_ = larger(leader_, race_.key(amount, id, word));
    leading_value_ = value_of(leader_);
  }

  /// The winner's key, or `no_key` if no entrant had an amount.
  Key winner() const { return leader_; }

 private:
  Race race_;
  std::int32_t group_ = -1;
  PhiloxWords words_{};
  Key leader_ = no_key;
  float leading_value_ = 0;
};

}  // namespace tombola::kernels
