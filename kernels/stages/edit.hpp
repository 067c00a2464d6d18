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
    // A GPU takes longer over a branch than over arithmetic that changes nothing.
    const float divisor = (edit.marks & Edit::seen) != 0 ? repetition : 1;
    const std::uint32_t count = edit.marks & Edit::count_mask;
    const float penalty = count != 0 ? frequency * static_cast<float>(count) + presence : 0;
    const float biased = saturated(logit + edit.bias);
    const float divided = (biased > 0 ? biased : 1) / divisor;
    float result = saturated(biased > 0 ? divided : biased * divisor);
    result = saturated(saturated(result - penalty) - edit.dry);
    if ((edit.marks & Edit::held_back) != 0) result = -FLT_MAX;
    const std::uint32_t wanted = only_allowed ? std::uint32_t{Edit::allowed} : 0;
    if ((edit.marks & (wanted | Edit::banned)) != wanted || logit == -infinity) result = -infinity;
    if (forces) result = (edit.marks & Edit::forced) != 0 ? 0 : -infinity;
    return result;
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
