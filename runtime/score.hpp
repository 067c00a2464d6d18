#pragma once

#include "actors/step/step_loop.hpp"

namespace tombola {

/// `Sampler::score_request`. It takes the path of a draw, and so gives the same bits.
Status score_request(actors::StepLoop& loop, Request request, const Logits& logits,
                     std::span<const Token> tokens, std::vector<Event>& events);

}  // namespace tombola
