#include "tombola/sampler.hpp"

#include "actors/failure.hpp"
#include "actors/step_loop.hpp"
#include "runtime/runtime_state.hpp"

namespace tombola {

struct Sampler::State {
  std::unique_ptr<actors::StepLoop> loop;
};

Result<Sampler> Sampler::create(const Runtime& runtime, SamplerOptions options) {
  return actors::guarded([&]() -> Result<Sampler> {
    auto loop = actors::StepLoop::create(runtime.state_->executor,
                                         {.vocabulary = std::move(options.vocabulary),
                                          .max_sequences = options.max_sequences,
                                          .cuda_device = options.cuda_device,
                                          .max_device_rows = options.max_device_rows});
    if (!loop.ok()) return loop.status();
    return Sampler(std::make_unique<State>(State{std::move(*loop)}));
  });
}

Sampler::Sampler(std::unique_ptr<State> state) : state_(std::move(state)) {}
Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Result<Admission> Sampler::open(Request request) { return state_->loop->open(std::move(request)); }

Status Sampler::close(SequenceId sequence) { return state_->loop->close(sequence); }

bool Sampler::ready(SequenceId sequence) { return state_->loop->ready(sequence); }

[[gnu::hot]] Status Sampler::sample(const Step& step, std::vector<Event>& events) {
  return state_->loop->sample(step, events);
}

Status Sampler::post(const Step& step) { return state_->loop->post(step); }

void Sampler::receive(std::vector<Event>& events, std::chrono::microseconds timeout) {
  state_->loop->receive(events, timeout);
}

int Sampler::descriptor() { return state_->loop->descriptor(); }

Result<Event> Sampler::commit(SequenceId sequence, Token token) {
  return state_->loop->commit(sequence, token);
}

Result<SequenceId> Sampler::fork(SequenceId sequence, std::optional<std::int32_t> sample) {
  return state_->loop->fork(sequence, sample);
}

Status Sampler::roll_back(SequenceId sequence, std::int32_t count) {
  return state_->loop->roll_back(sequence, count);
}

Result<std::vector<std::byte>> Sampler::snapshot(SequenceId sequence) {
  return state_->loop->snapshot(sequence);
}

Result<Admission> Sampler::restore(std::span<const std::byte> bytes,
                                   std::shared_ptr<Processor> processor) {
  return state_->loop->restore(bytes, std::move(processor));
}

Status Sampler::score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
                      std::vector<Event>& events) {
  return state_->loop->score(logits, tokens, top, events);
}

Status Sampler::edit_in_place(const Step& step) { return state_->loop->edit_in_place(step); }

Status Sampler::record(std::int32_t rows, void* stream) {
  return state_->loop->record(rows, stream);
}

}  // namespace tombola
