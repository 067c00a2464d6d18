#pragma once

// Every message that an actor takes.

#include <cstdint>
#include <memory>

#include "actors/system/caf_adapter.hpp"
#include "actors/system/executor.hpp"
#include "tombola/request.hpp"

namespace tombola::actors {

/// To a preprocessor: prompts are waiting in this job.
struct Prepare {
  std::shared_ptr<Job> job;
  FlowId flow = FlowId::none;
};

/// To a sampler: rows or plans are waiting in this job.
struct Sample {
  std::shared_ptr<Job> job;
  std::int32_t recruits = 0;  ///< Further samplers that the receiver is to call in.
  FlowId flow = FlowId::none;
};

struct Submission;

/// To a forward actor: an accepted request, which it takes out of the message.
struct Submit {
  std::shared_ptr<Submission> submission;
  FlowId flow = FlowId::none;
};

/// To a forward actor.
struct Cancel {
  SequenceId sequence{};
  FlowId flow = FlowId::none;
};

/// From a forward actor to itself: run a step, or wait until one can be run.
struct Advance {};

}  // namespace tombola::actors

TOMBOLA_BEGIN_MESSAGES
TOMBOLA_MESSAGE(tombola::actors::Prepare)
TOMBOLA_MESSAGE(tombola::actors::Sample)
TOMBOLA_MESSAGE(tombola::actors::Submit)
TOMBOLA_MESSAGE(tombola::actors::Cancel)
TOMBOLA_MESSAGE(tombola::actors::Advance)
TOMBOLA_END_MESSAGES
