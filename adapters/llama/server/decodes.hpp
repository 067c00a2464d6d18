#pragma once

// The server asks for one slot's token at a time. To draw all slots of a decode in one call, the
// first request also draws the other rows, each with the sampler that last drew for its sequence.
// Those draws commit nothing, so one that the server never asks for leaves no trace.

#include <llama.h>

#include <optional>
#include <vector>

#include "adapters/llama/server/server_sampler.hpp"

namespace tombola::llama::server {

/// An entry of a batch that gets logits.
struct Output {
  std::int32_t index = 0;
  llama_seq_id sequence = 0;
};

// The caller of each of these holds `mutex()`.

/// The context's logits have been replaced. `outputs` may leave rows out.
void note_decode(llama_context* context, std::vector<Output> outputs);

/// Whether the row is still there.
bool is_current(const Place& place);

/// Null if the draw failed, or cannot be made in place.
std::optional<Token> draw_in_place(ServerSampler& sampler, llama_context* context,
                                   std::int32_t index);

void forget(const ServerSampler& sampler);

}  // namespace tombola::llama::server
