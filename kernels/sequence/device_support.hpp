#pragma once

#include "kernels/stages/draw_input.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {

/// The name of a parameter or array of this row that the CUDA back end cannot serve, or null.
inline const char* unsupported_on_device(const DrawInput& input) {
  return input.program.top_logprobs > limits::max_top_logprobs ? "logprobs" : nullptr;
}

}  // namespace tombola::kernels
