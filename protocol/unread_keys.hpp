#pragma once

#include "protocol/body.hpp"

namespace tombola::json {

enum class Unread : std::uint8_t {
  harmless,     ///< It is not about sampling, is at its off value, or repeats what is applied.
  unknown,      ///< Perhaps a misspelling.
  unsupported,  ///< It would change the output.
};

/// What it means that a key was not read, given the parameters that were.
Unread classify(const Member& member, const Params& params);

}  // namespace tombola::json
