#include "tombola/sampler.hpp"

#include "actors/step/step_loop.hpp"
#include "actors/system/callback_scope.hpp"
#include "protocol/failure.hpp"
#include "protocol/per_thread.hpp"
#include "protocol/step_path.hpp"
#include "runtime/runtime_state.hpp"
#include "runtime/score.hpp"

namespace tombola {

namespace {

using actors::StepLoop;

/// The state is copied, so that it outlives a call whose callback destroys the sampler.
template <class State, class Call>
// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::invoke_result_t<Call, StepLoop&> serve(std::shared_ptr<State> state, Call call) {
  prepare_thread_storage();
  if (state->lineage.fork_guard.forked()) return ForkGuard::refusal();
  return call(*state->loop);
}

actors::LoopOptions loop_options(SamplerOptions options) {
  return {.vocabulary = std::move(options.vocabulary),
          .max_sequences = options.max_sequences,
          .cuda_device = options.cuda_device,
          .max_device_rows = options.max_device_rows,
          .processor_timeout = options.processor_timeout,
          .max_device_tokens = options.max_device_tokens};
}

}  // namespace

struct Sampler::State {
  bool in_own_callback() const { return actors::CallbackScope::of(this); }

  Lineage lineage;
  std::unique_ptr<StepLoop> loop;
};

Result<Sampler> Sampler::create(const Runtime& runtime, SamplerOptions options) {
  return guarded([&]() -> Result<Sampler> {
    const Lineage& lineage = runtime.state_->lineage;
    if (lineage.fork_guard.forked()) return ForkGuard::refusal();
    auto loop = StepLoop::create(runtime.state_->executor, loop_options(std::move(options)));
    if (!loop.ok()) return loop.status();
    return Sampler(share_with_calls(std::make_unique<State>(State{lineage, std::move(*loop)})));
  });
}

Result<std::int64_t> Sampler::device_bytes(const SamplerOptions& options) {
  return guarded([&] { return StepLoop::device_bytes(loop_options(options)); });
}

Sampler::Sampler(std::shared_ptr<State> state) : state_(std::move(state)) {}
Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Result<Admission> Sampler::open(Request request) {
  return serve(state_, [&](StepLoop& loop) { return loop.open(std::move(request)); });
}

Status Sampler::close(SequenceId sequence) {
  return serve(state_, [&](StepLoop& loop) { return loop.close(sequence); });
}

Status Sampler::open_batch(std::span<Request> requests, std::span<const std::int32_t> slots,
                           std::vector<Result<Admission>>& admissions, void* stream) {
  admissions.clear();
  return serve(
      state_, [&](StepLoop& loop) { return loop.open_batch(requests, slots, admissions, stream); });
}

Status Sampler::place(SequenceId sequence, std::int32_t slot, void* stream) {
  return serve(state_, [&](StepLoop& loop) { return loop.place(sequence, slot, stream); });
}

Status Sampler::close_batch(std::span<const SequenceId> sequences) {
  return serve(state_, [&](StepLoop& loop) { return loop.close_batch(sequences); });
}

Status Sampler::step(const ArrayStep& step) {
  return serve(state_, [&](StepLoop& loop) { return loop.step(step); });
}

bool Sampler::ready(SequenceId sequence) {
  const std::shared_ptr<State> state = state_;
  // In a forked child, a row would be refused with no wait.
  return state->lineage.fork_guard.forked() || state->loop->ready(sequence);
}

TOMBOLA_STEP_PATH Status Sampler::sample(const Step& step, std::vector<Event>& events) {
  if (state_->lineage.fork_guard.forked()) events.clear();
  return serve(state_, [&](StepLoop& loop) { return loop.sample(step, events); });
}

Status Sampler::post(const Step& step) {
  return serve(state_, [&](StepLoop& loop) { return loop.post(step); });
}

void Sampler::receive(std::vector<Event>& events, std::chrono::microseconds timeout) {
  const std::shared_ptr<State> state = state_;
  if (state->lineage.fork_guard.forked()) return refuse_to_receive(events);
  state->loop->receive(events, timeout);
}

int Sampler::descriptor() {
  const std::shared_ptr<State> state = state_;
  return state->lineage.fork_guard.forked() ? -1 : state->loop->descriptor();
}

Result<Event> Sampler::commit(SequenceId sequence, Token token) {
  return serve(state_, [&](StepLoop& loop) { return loop.commit(sequence, token); });
}

Result<SequenceId> Sampler::fork(SequenceId sequence, std::optional<std::int32_t> sample) {
  return serve(state_, [&](StepLoop& loop) { return loop.fork(sequence, sample); });
}

Status Sampler::roll_back(SequenceId sequence, std::int32_t count) {
  return serve(state_, [&](StepLoop& loop) { return loop.roll_back(sequence, count); });
}

Result<std::vector<std::byte>> Sampler::snapshot(SequenceId sequence) {
  return serve(state_, [&](StepLoop& loop) { return loop.snapshot(sequence); });
}

Result<Admission> Sampler::restore(std::span<const std::byte> bytes,
                                   std::shared_ptr<Processor> processor) {
  return serve(state_, [&](StepLoop& loop) { return loop.restore(bytes, std::move(processor)); });
}

Status Sampler::score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
                      std::vector<Event>& events) {
  if (state_->lineage.fork_guard.forked()) events.clear();
  return serve(state_, [&](StepLoop& loop) { return loop.score(logits, tokens, top, events); });
}

Status Sampler::score_request(Request request, const Logits& logits, std::span<const Token> tokens,
                              std::vector<Event>& events) {
  events.clear();
  return serve(state_, [&](StepLoop& loop) {
    return tombola::score_request(loop, std::move(request), logits, tokens, events);
  });
}

Status Sampler::edit_in_place(const Step& step) {
  return serve(state_, [&](StepLoop& loop) { return loop.edit_in_place(step); });
}

Status Sampler::record(std::int32_t rows, void* stream) {
  return serve(state_, [&](StepLoop& loop) { return loop.record(rows, stream); });
}

}  // namespace tombola
