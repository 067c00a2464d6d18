#pragma once

#include "kernels/stages/portable.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// What bans, bias and history do to one token. The default does nothing.
struct Edit {
  enum Mark : std::uint32_t {
    count_mask = (1U << 24) - 1,  ///< Occurrences, for the frequency and presence penalties.
    seen = 1U << 24,              ///< The repetition penalty applies.
    banned = 1U << 25,
    held_back = 1U << 26,  ///< A stop token before `min_tokens`.
    allowed = 1U << 27,    ///< One of `allowed_token_ids`.
    forced = 1U << 28,     ///< The next token of an end marker that is being forced.
  };

  float bias = 0;  ///< Finite.
  float dry = 0;   ///< Finite; subtracted.
  std::uint32_t marks = 0;

  bool operator==(const Edit&) const = default;
};

struct EditChange {
  Token token = 0;
  Edit edit;
};

/// The part of the edits that is the same for every token of a row.
struct EditRule {
  float repetition = 1;
  float frequency = 0;
  float presence = 0;
  bool only_allowed = false;  ///< A token without the `allowed` mark is banned.
  /// If false, no edit raises a logit. The unedited logits then bound the edited ones, and a back
  /// end can leave the edits until it has found the few tokens that matter.
  bool may_raise = false;
  /// The token with the `forced` mark gets a logit of 0, whatever its logit and its other edits,
  /// and the rest are banned. It comes with `only_allowed` and `may_raise`.
  bool forces = false;

  static TOMBOLA_SHARED EditRule forcing() { return {1, 0, 0, true, true, true}; }

  /// `logit` is not NaN, and positive infinity has been saturated.
  TOMBOLA_SHARED float apply(float logit, const Edit& edit) const {
    if (forces) return (edit.marks & Edit::forced) != 0 ? 0 : -infinity;
    const bool excluded = only_allowed && (edit.marks & Edit::allowed) == 0;
    if (excluded || (edit.marks & Edit::banned) != 0 || logit == -infinity) return -infinity;
    if ((edit.marks & Edit::held_back) != 0) return -FLT_MAX;
    logit = saturated(logit + edit.bias);
    if ((edit.marks & Edit::seen) != 0) {
      logit = saturated(logit > 0 ? logit / repetition : logit * repetition);
    }
    if (const std::uint32_t count = edit.marks & Edit::count_mask; count != 0) {
      logit = saturated(logit - (frequency * static_cast<float>(count) + presence));
    }
    return saturated(logit - edit.dry);
  }
};

/// DRY's penalty for a match that is `excess` tokens longer than the allowed length. Repeated
/// squaring rounds the same way everywhere, which `pow` does not.
TOMBOLA_SHARED float dry_penalty(double multiplier, double base, std::int32_t excess) {
  for (; excess != 0; excess /= 2) {
    if (excess % 2 != 0) multiplier *= base;
    base *= base;
  }
  return narrowed(multiplier);
}

}  // namespace tombola::kernels
