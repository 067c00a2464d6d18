#include "tombola/generator.hpp"

#include <string>
#include <utility>

#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "runtime/generator_core.hpp"
#include "runtime/runtime_state.hpp"

namespace tombola {
namespace {

Status check(const GeneratorOptions& options, const Model& model) {
  if (options.max_batch_sequences < 1) return invalid("max_batch_sequences: must be at least 1");
  if (options.max_batch_tokens < 1) return invalid("max_batch_tokens: must be at least 1");
  if (options.max_context_tokens < 2) return invalid("max_context_tokens: must be at least 2");
  if (options.max_context_tokens > limits::max_history) {
    return past_limit("max_context_tokens", "max_history", limits::max_history);
  }
  if (options.max_unread_events < 1) return invalid("max_unread_events: must be at least 1");
  if (options.max_unread_events > limits::max_unread_events) {
    return past_limit("max_unread_events", "max_unread_events", limits::max_unread_events);
  }
  if (options.half_batches && !model.keeps_previous_logits()) {
    return invalid("half_batches: the model does not keep its previous logits");
  }
  return {};
}

}  // namespace

struct Generator::State {
  State(Lineage runtime_lineage, std::shared_ptr<actors::Executor> executor,
        std::unique_ptr<actors::StepLoop> steps, std::shared_ptr<Model> host_model,
        const GeneratorOptions& options)
      : lineage(std::move(runtime_lineage)),
        model(std::move(host_model)),
        core(std::move(executor), std::move(steps), *model, options, actors::spawn_forward_actor) {}

  bool in_own_callback() const { return core.in_own_callback(); }

  Lineage lineage;
  std::shared_ptr<Model> model;
  GeneratorCore core;
};

Result<Generator> Generator::create(const Runtime& runtime, Model& model,
                                    GeneratorOptions options) {
  const std::shared_ptr<Model> nobody;
  return create(runtime, std::shared_ptr<Model>(nobody, &model), std::move(options));
}

Result<Generator> Generator::create(const Runtime& runtime, std::shared_ptr<Model> model,
                                    GeneratorOptions options) {
  return guarded([&]() -> Result<Generator> {
    const Runtime::State& parent = *runtime.state_;
    if (parent.lineage.fork_guard.forked()) return ForkGuard::refusal();
    if (!model) return invalid("model: is null");
    if (Status status = check(options, *model); !status.ok()) return status;
    auto steps =
        actors::StepLoop::create(parent.executor, {.vocabulary = std::move(options.vocabulary),
                                                   .max_sequences = options.max_sequences,
                                                   .cuda_device = options.cuda_device});
    if (!steps.ok()) return steps.status();
    return Generator(share_with_calls(std::make_unique<State>(
        parent.lineage, parent.executor, std::move(*steps), std::move(model), options)));
  });
}

Generator::Generator(std::shared_ptr<State> state) : state_(std::move(state)) {}
Generator::Generator(Generator&&) noexcept = default;

Generator& Generator::operator=(Generator&& other) noexcept {
  const Generator previous(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Generator::~Generator() {
  if (state_ && !state_->lineage.fork_guard.forked()) state_->core.stop();
}

Result<Admission> Generator::submit(Request request) {
  const std::shared_ptr<State> state = state_;
  if (state->lineage.fork_guard.forked()) return ForkGuard::refusal();
  return state->core.submit(std::move(request));
}

Status Generator::cancel(SequenceId sequence) {
  const std::shared_ptr<State> state = state_;
  if (state->lineage.fork_guard.forked()) return ForkGuard::refusal();
  return state->core.cancel(sequence);
}

void Generator::receive(std::vector<Event>& events, std::chrono::microseconds timeout) {
  const std::shared_ptr<State> state = state_;
  if (state->lineage.fork_guard.forked()) return refuse_to_receive(events);
  state->core.receive(events, timeout);
}

int Generator::descriptor() {
  const std::shared_ptr<State> state = state_;
  return state->lineage.fork_guard.forked() ? -1 : state->core.descriptor();
}

}  // namespace tombola
