#pragma once

#include "runtime/c/values.hpp"
#include "tombola/sampler.hpp"

struct tombola_sampler {
  tombola::Sampler sampler;
  tombola::ForkGuard fork_guard;
  /// Kept, so that a step allocates nothing. Shared, since a callback may destroy the sampler.
  std::shared_ptr<std::vector<tombola::Row>> rows = std::make_shared<std::vector<tombola::Row>>();
};

namespace tombola::c {

inline Sampler& of(tombola_sampler* sampler) { return usable("sampler", sampler).sampler; }

SamplerOptions read_options(const tombola_sampler_options* theirs);

}  // namespace tombola::c
