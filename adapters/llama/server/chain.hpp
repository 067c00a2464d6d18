#pragma once

#include <llama.h>

#include <optional>

#include "adapters/llama/server/recording.hpp"
#include "tombola/params.hpp"

namespace tombola::llama::server {

/// Takes off the end of a stock chain as many samplers as Tombola can run with the same result, and
/// returns their settings. That is all of a usual chain. What stays in it is a sampler that Tombola
/// lacks, refuses the values of, or cannot run at that place, with all that come before that one.
/// If it is the last, nothing is taken.
std::optional<Params> take_settings(llama_sampler* chain, const Recording& recording,
                                    const Vocabulary& vocabulary);

}  // namespace tombola::llama::server
