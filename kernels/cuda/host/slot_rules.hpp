#pragma once

#include <vector>

#include "kernels/cuda/host/slot_updates.hpp"

namespace tombola::kernels::cuda {

/// Spells out a request for a device, and appends the lists that begin the slot's words. It leaves
/// `has_fixed_edits` and `has_held_tokens` to the caller.
SlotRules rules_for(const SlotSequence& sequence, std::vector<std::uint32_t>& words);

/// `SlotRules::match_reach`.
std::int32_t match_reach_of(const Params& params);

}  // namespace tombola::kernels::cuda
