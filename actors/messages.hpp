#pragma once

// Every message that an actor takes.

#include <cstdint>
#include <memory>

#include "actors/caf_adapter.hpp"
#include "actors/executor.hpp"

namespace tombola::actors {

/// To a preprocessor: prompts are waiting in this job.
struct Prepare {
  std::shared_ptr<Job> job;
};

/// To a sampler: rows or plans are waiting in this job.
struct Sample {
  std::shared_ptr<Job> job;
  std::int32_t recruits = 0;  ///< Further samplers that the receiver is to call in.
};

}  // namespace tombola::actors

TOMBOLA_BEGIN_MESSAGES
TOMBOLA_MESSAGE(tombola::actors::Prepare)
TOMBOLA_MESSAGE(tombola::actors::Sample)
TOMBOLA_END_MESSAGES
