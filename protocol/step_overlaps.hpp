#pragma once

// Memory that a step writes may share no byte with any other that it reads or writes. Rows are
// drawn in any order and at the same time, so the result would be wrong with no sign of it.

#include <cstdint>

#include "tombola/step.hpp"

namespace tombola {

/// For a step that draws. Its rows are known to be among the logits.
Status check_draw_overlaps(const Step& step, std::int32_t vocabulary_size);

/// For `edit_in_place`, which writes the logits.
Status check_edit_overlaps(const Step& step, std::int32_t vocabulary_size);

}  // namespace tombola
