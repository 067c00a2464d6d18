#pragma once

// Every message that the actors exchange. A decode loop, which is the host's own or the forward
// actor's, sends a batch of sequences to an actor, and each sequence comes back to the loop's inbox
// as soon as its own work is done:
//
//   loop ── Admit, Dispose ──▶ preprocessor ─────── Ready ──▶ loop
//   loop ── Plan ────────────▶ sampler ──────────── Ready ──▶ loop
//   loop ── Draw ────────────▶ sampler ──────────── Tokens ─▶ loop
//   loop ── Process ─────────▶ processor thread ─── either ─▶ loop
//   host ── Submit, Cancel ──▶ forward actor
//
// Each `flow` joins the sending of the message to its handling in a trace.

#include <cstdint>
#include <memory>
#include <variant>

#include "actors/system/tracer.hpp"
#include "tombola/request.hpp"

namespace tombola::actors {

class TaskBatch;
struct Submission;
struct Task;

/// Asks a preprocessor to read a new request's prompt, once for all of its samples.
struct Admit {
  std::shared_ptr<TaskBatch> batch;  ///< One sequence, with the request.
  FlowId flow = FlowId::none;
};

/// Asks a preprocessor to free a closed sequence whose history is long.
struct Dispose {
  std::shared_ptr<TaskBatch> batch;
  FlowId flow = FlowId::none;
};

/// Asks the samplers to bring penalties, DRY and bans up to date while the model runs.
struct Plan {
  std::shared_ptr<TaskBatch> batch;  ///< Sequences that have each gained a token.
  std::int32_t recruits = 0;         ///< How many more samplers the receiver is to pass it on to.
  FlowId flow = FlowId::none;
};

/// Asks the samplers to draw tokens.
struct Draw {
  std::shared_ptr<TaskBatch> batch;  ///< Sequences, each with its rows of logits.
  std::int32_t recruits = 0;         ///< How many more samplers the receiver is to pass it on to.
  FlowId flow = FlowId::none;
};

/// Any of the four above for a sequence that has a host's `Processor`. It goes to a thread that is
/// no actor, because the host's code may take any time.
struct Process {
  std::shared_ptr<TaskBatch> batch;
  FlowId flow = FlowId::none;
};

/// The reply to `Admit`, `Plan` and `Dispose`: the sequence is the loop's again.
struct Ready {
  Task* sequence = nullptr;
  FlowId flow = FlowId::none;
};

/// The reply to `Draw`: the sequence is the loop's again, and its `events` hold the tokens.
struct Tokens {
  Task* sequence = nullptr;
  FlowId flow = FlowId::none;
};

/// Gives the forward actor an accepted request, which it takes out of the message.
struct Submit {
  std::shared_ptr<Submission> submission;
  FlowId flow = FlowId::none;
};

/// Tells the forward actor to end a sequence.
struct Cancel {
  SequenceId sequence{};
  FlowId flow = FlowId::none;
};

/// Tells the forward actor to go on: a reply has reached its inbox, or its last turn left work.
struct Resume {};

using PreprocessorMessage = std::variant<Admit, Dispose>;
using SamplerMessage = std::variant<Plan, Draw>;
using Reply = std::variant<Ready, Tokens>;

}  // namespace tombola::actors
