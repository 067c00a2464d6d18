#pragma once

#include "kernels/stages/draw_input.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {

/// The name of a parameter or array of this row that the CUDA back end cannot serve, or null.
inline const char* unsupported_on_device(const DrawInput& input) {
  const Outputs& outputs = input.outputs;
  if (input.program.gumbel) return "draw";
  if (outputs.event_mask != nullptr) return "return_sampling_mask";
  if (outputs.mask != nullptr) return "sampling_mask";
  if (outputs.named_count != 0) return "logprob_token_ids";
  if (input.program.top_logprobs > limits::max_top_logprobs) return "logprobs";
  if (input.wants_entropy() && input.program.adaptive_target >= 0) return "return_entropy";
  return nullptr;
}

}  // namespace tombola::kernels
