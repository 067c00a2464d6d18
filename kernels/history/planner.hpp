#pragma once

#include <optional>

#include "kernels/history/bans.hpp"
#include "kernels/history/dry.hpp"
#include "kernels/history/penalties.hpp"

namespace tombola::kernels {

/// The edits that follow a history token by token. Every call is given the same tokens and edits;
/// the vocabulary and the parameters must outlive it.
class Planner {
 public:
  static bool wanted(const Params& params);

  /// Reads the prompt.
  Planner(const Vocabulary& vocabulary, const Params& params, const Tokens& tokens, Edits& edits,
          WorkMeter& work);

  void plan(const Tokens& tokens, Edits& edits, WorkMeter& work);

  /// Forgets the positions from `size` on. `tokens` still holds them.
  void roll_back(const Tokens& tokens, std::int32_t size, Edits& edits);

  std::int64_t cost_ns(const Tokens& tokens) const;
  std::size_t memory_bytes() const;

 private:
  bool is_current(const Tokens& tokens) const { return planned_ && added_ == tokens.size(); }

  std::optional<Penalties> penalties_;
  std::optional<Dry> dry_;
  std::optional<Bans> bans_;
  std::optional<Repeats> repeats_;  ///< Serves both DRY and the n-gram ban.
  std::int32_t added_;              ///< The positions that the parts have been given.
  bool planned_ = false;            ///< Whether the edits are those for `added_` tokens.
};

}  // namespace tombola::kernels
