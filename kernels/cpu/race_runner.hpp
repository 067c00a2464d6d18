#pragma once

#include <array>

#include "kernels/cpu/routines.hpp"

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
    enter(amount, id, Race::word_of(words_, id));
  }

  /// Enters consecutive ids, whose random words are made in bulk. `first` is a multiple of
  /// `block_size`.
  void enter_all(const Routines& routines, std::span<const std::uint64_t> amounts,
                 std::int32_t first) {
    std::array<std::uint32_t, block_size> words;
    const auto count = static_cast<std::int32_t>(amounts.size());
    for (std::int32_t begin = 0; begin < count; begin += block_size) {
      routines.race_words(race_, first + begin, words.data());
      for (std::int32_t i = 0; i < smaller(block_size, count - begin); ++i) {
        enter(amounts[begin + i], first + begin + i, words[i]);
      }
    }
  }

  /// The winner's key, or `no_key` if no entrant had an amount.
  Key winner() const { return leader_; }

 private:
  void enter(std::uint64_t amount, std::int32_t id, std::uint32_t word) {
    if (!Race::may_reach(leading_value_, amount, word)) return;
    leader_ = larger(leader_, race_.key(amount, id, word));
    leading_value_ = value_of(leader_);
  }

  Race race_;
  std::int32_t group_ = -1;
  PhiloxWords words_{};
  Key leader_ = no_key;
  float leading_value_ = 0;
};

}  // namespace tombola::kernels
