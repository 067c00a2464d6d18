#include "tombola/generator.hpp"

#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "actors/admission.hpp"
#include "actors/failure.hpp"
#include "actors/forward/caller_mailbox.hpp"
#include "runtime/event_queue.hpp"
#include "runtime/runtime_state.hpp"

namespace tombola {
namespace {

using actors::invalid;
using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

/// The event queue is allocated up front, and this many take about a gigabyte.
constexpr std::int32_t most_unread_events = 1 << 22;

Status check(const GeneratorOptions& options, const Model& model) {
  if (options.max_batch_sequences < 1) return invalid("max_batch_sequences: must be at least 1");
  if (options.max_batch_tokens < 1) return invalid("max_batch_tokens: must be at least 1");
  if (options.max_context_tokens < 2 || options.max_context_tokens > limits::max_history) {
    return invalid("max_context_tokens: must be from 2 to " + std::to_string(limits::max_history));
  }
  if (options.max_unread_events < 1 || options.max_unread_events > most_unread_events) {
    return invalid("max_unread_events: must be from 1 to " + std::to_string(most_unread_events));
  }
  if (options.half_batches && !model.keeps_previous_logits()) {
    return invalid("half_batches: the model does not keep its previous logits");
  }
  return {};
}

actors::ForwardOptions forward_options(const GeneratorOptions& options) {
  const std::int32_t sequences =
      std::min({options.max_sequences, options.max_batch_sequences, options.max_batch_tokens});
  return {.batch = {sequences, options.max_batch_tokens, options.half_batches},
          .max_context_tokens = options.max_context_tokens,
          .device = options.cuda_device.has_value()};
}

}  // namespace

struct Generator::State {
  State(std::shared_ptr<actors::Executor> shared_executor, std::unique_ptr<actors::StepLoop> steps,
        Model& model, const GeneratorOptions& options)
      : executor(std::move(shared_executor)),
        max_sequences(options.max_sequences),
        limits(forward_options(options)),
        queue(options.max_sequences, options.max_unread_events),
        loop(*executor, std::move(steps), model, queue, limits) {
    if (options.own_thread && executor->workers() > 0) {
      mailbox = actors::spawn_forward_actor(loop);
    } else {
      auto lent = std::make_unique<actors::CallerMailbox>(loop);
      on_caller = lent.get();
      mailbox = std::move(lent);
    }
  }

  Status check_fit(const Request& request) const {
    if (request.prompt.empty()) return invalid("prompt: the model needs at least one token");
    const std::size_t length = request.prompt.size() + request.output.size();
    if (std::cmp_greater_equal(length, limits.max_context_tokens)) {
      return invalid("prompt: " + std::to_string(length) +
                     " tokens leave no room in a context of " +
                     std::to_string(limits.max_context_tokens));
    }
    if (request.params.beam_width > limits.batch.sequences) {
      return invalid("beam_width: a batch holds " + std::to_string(limits.batch.sequences));
    }
    if (request.params.n > max_sequences) {
      return invalid("n: max_sequences is " + std::to_string(max_sequences));
    }
    return {};
  }

  Result<Admission> submit(Request request) {
    Result<Admission> admission = actors::make_admission(request, loop.steps().vocabulary());
    if (!admission.ok()) return admission;
    if (Status status = check_fit(request); !status.ok()) return status;
    try {
      if (Status status = queue.reserve(admission->sequences); !status.ok()) return status;
      mailbox->submit({std::move(request), *admission});
    } catch (const std::bad_alloc&) {
      queue.unreserve(admission->sequences);
      return Status{Code::internal_error, "out of memory"};
    }
    return admission;
  }

  Status cancel(SequenceId sequence) {
    const Result<bool> is_first = queue.note_cancel(sequence);
    if (!is_first.ok() || !*is_first) return is_first.status();
    try {
      mailbox->cancel(sequence);
    } catch (const std::bad_alloc&) {
      queue.forget_cancel(sequence);  // So that the host can try again.
      throw;
    }
    return {};
  }

  void receive_from_actor(std::vector<Event>& events, Clock::time_point deadline) {
    for (queue.take(events); events.empty(); queue.take(events)) {
      const Clock::duration left = deadline - Clock::now();
      if (left.count() <= 0) return;
      queue.wakeup().wait(left);
    }
    loop.steps().wake();  // It may have paused for want of room.
  }

  void drive_and_receive(std::vector<Event>& events, Clock::time_point deadline) {
    for (;;) {
      const bool progressed = on_caller->advance();
      queue.take(events);
      const auto left = std::chrono::ceil<microseconds>(deadline - Clock::now());
      if (!events.empty() || left.count() <= 0) {
        if (progressed || !events.empty()) loop.steps().wake();  // There may be more to do.
        return;
      }
      if (!progressed) loop.steps().wait(left);
    }
  }

  std::shared_ptr<actors::Executor> executor;
  std::int32_t max_sequences;
  actors::ForwardOptions limits;
  EventQueue queue;
  actors::ForwardLoop loop;
  std::unique_ptr<actors::ForwardMailbox> mailbox;
  actors::CallerMailbox* on_caller = nullptr;  ///< The mailbox, if `receive` runs the model.
};

Result<Generator> Generator::create(const Runtime& runtime, Model& model,
                                    GeneratorOptions options) try {
  if (Status status = check(options, model); !status.ok()) return status;
  const std::shared_ptr<actors::Executor>& executor = runtime.state_->executor;
  auto steps = actors::StepLoop::create(executor, {.vocabulary = std::move(options.vocabulary),
                                                   .max_sequences = options.max_sequences,
                                                   .cuda_device = options.cuda_device});
  if (!steps.ok()) return steps.status();
  return Generator(std::make_unique<State>(executor, std::move(*steps), model, options));
} catch (const std::exception& error) {
  return Status{Code::internal_error, error.what()};
}

Generator::Generator(std::unique_ptr<State> state) : state_(std::move(state)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Result<Admission> Generator::submit(Request request) {
  Result<Admission> admission = actors::guarded([&] { return state_->submit(std::move(request)); });
  if (!admission.ok()) state_->executor->observer().count_refusal();
  return admission;
}

Status Generator::cancel(SequenceId sequence) {
  return actors::guarded([&] { return state_->cancel(sequence); });
}

void Generator::receive(std::vector<Event>& events, microseconds timeout) {
  events.clear();
  constexpr std::chrono::hours a_year{24 * 365};  // Keeps the deadline from overflowing.
  const Clock::time_point deadline = Clock::now() + std::clamp<microseconds>(timeout, {}, a_year);
  if (state_->on_caller != nullptr) {
    state_->drive_and_receive(events, deadline);
  } else {
    state_->receive_from_actor(events, deadline);
  }
}

int Generator::descriptor() {
  return state_->on_caller != nullptr ? state_->loop.steps().descriptor()
                                      : state_->queue.wakeup().descriptor();
}

}  // namespace tombola
