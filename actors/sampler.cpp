#include "actors/sampler.hpp"

#include <algorithm>

#include "actors/step/batch.hpp"
#include "actors/system/actor_pool.hpp"

namespace tombola::actors {

void SamplerActor::on_draw(const Draw& message) noexcept {
  const Span span(executor_.tracer(), {"Draw"}, message.flow);
  recruit(message);
  TaskBatch& batch = *message.batch;
  batch.note_read();
  while (Task* sequence = batch.claim_next()) {
    run_task(*sequence, executor_);
    batch.reply_to().send(Tokens{sequence});
  }
}

void SamplerActor::on_plan(const Plan& message) noexcept {
  const Span span(executor_.tracer(), {"Plan"}, message.flow);
  recruit(message);
  TaskBatch& batch = *message.batch;
  batch.note_read();
  while (Task* sequence = batch.claim_next()) {
    run_task(*sequence, executor_);
    batch.reply_to().send(Ready{sequence});
    // A host is waiting for its rows, while a plan has until the end of a forward pass.
    if (executor_.draws_are_waiting() && put_off(message)) return;
  }
}

/// Waking a thread costs microseconds, so the loop wakes one sampler and the samplers wake the
/// rest.
template <class Message>
void SamplerActor::recruit(const Message& message) noexcept {
  constexpr std::int32_t fan_out = 3;
  std::int32_t left = message.recruits;
  for (std::int32_t branches = std::min(left, fan_out); branches > 0; --branches) {
    const std::int32_t share = left / branches;
    left -= share;
    if (!executor_.send(Message{message.batch, share - 1})) message.batch->note_read(share);
  }
}

/// Sends the rest of the plans to the back of the samplers' queue, if there is memory for that.
bool SamplerActor::put_off(const Plan& message) noexcept {
  message.batch->note_sent();
  if (executor_.send(Plan{message.batch})) return true;
  message.batch->note_read();
  return false;
}

namespace {

using Pool = ActorPool<SamplerActor, Plan, Draw>;

Pool::Behavior make_behavior(std::reference_wrapper<Pool::Member> member) {
  Pool::Member* self = &member.get();
  return {
      [self](const Plan& message) { self->handle(&SamplerActor::on_plan, message); },
      [self](const Draw& message) { self->handle(&SamplerActor::on_draw, message); },
  };
}

}  // namespace

std::unique_ptr<Address<SamplerMessage>> spawn_samplers(Executor& executor) {
  const ThreadOptions threads{.name = "tombola-sample", .count = executor.workers()};
  return std::make_unique<Pool>(executor, threads, Track::Kind::sampler, make_behavior);
}

}  // namespace tombola::actors
