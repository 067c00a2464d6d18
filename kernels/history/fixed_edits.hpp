#pragma once

#include "kernels/history/edits.hpp"
#include "kernels/history/stops.hpp"

namespace tombola::kernels {

/// The edits that no token changes: biases, outright bans and the allowed tokens.
Edits fixed_edits(const Vocabulary& vocabulary, const Params& params, const Stops& stops);

/// Whether the biases are subtracted as `Edit::dry` is. That is the one edit that follows the
/// penalties, so its field can carry a bias that must come late.
bool bias_is_late(const Params& params);

/// Sets or clears `Edit::held_back` on the tokens that wait for `min_tokens`.
void hold_back_stops(const Params& params, const Stops& stops, bool hold, Edits& edits);

EditRule edit_rule_of(const Params& params);

}  // namespace tombola::kernels
