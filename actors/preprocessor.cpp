#include "actors/preprocessor.hpp"

#include <algorithm>

#include "actors/step/batch.hpp"
#include "actors/system/actor_pool.hpp"

namespace tombola::actors {

void PreprocessorActor::on_admit(const Admit& message) noexcept {
  const Span span(executor_.tracer(), {"Admit"}, message.flow);
  TaskBatch& batch = *message.batch;
  batch.note_read();
  // There is none if the loop has taken it back, because it was closed or was needed at once.
  if (Task* sequence = batch.claim_next()) {
    run_task(*sequence, executor_);
    batch.reply_to().send(Ready{sequence});
  }
}

void PreprocessorActor::on_dispose(const Dispose& message) noexcept {
  const Span span(executor_.tracer(), {"Dispose"}, message.flow);
  TaskBatch& batch = *message.batch;
  batch.note_read();
  if (Task* sequence = batch.claim_next()) {
    run_task(*sequence, executor_);
    batch.reply_to().send(Ready{sequence});
  }
}

namespace {

using Pool = ActorPool<PreprocessorActor, Admit, Dispose>;

/// At least two, so that a short prompt can pass a long one.
constexpr std::int32_t min_threads = 2;
constexpr std::int32_t max_threads = 8;

Pool::Behavior make_behavior(std::reference_wrapper<Pool::Member> member) {
  Pool::Member* self = &member.get();
  return {
      [self](const Admit& message) { self->handle(&PreprocessorActor::on_admit, message); },
      [self](const Dispose& message) { self->handle(&PreprocessorActor::on_dispose, message); },
  };
}

}  // namespace

std::unique_ptr<Address<PreprocessorMessage>> spawn_preprocessors(Executor& executor) {
  const ThreadOptions threads{.name = "tombola-prepare",
                              .count = std::clamp(executor.workers() / 2, min_threads, max_threads),
                              .background = true};
  return std::make_unique<Pool>(executor, threads, Track::Kind::preprocessor, make_behavior);
}

}  // namespace tombola::actors
