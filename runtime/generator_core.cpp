#include "runtime/generator_core.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "kernels/sequence/admission.hpp"
#include "protocol/failure.hpp"
#include "protocol/per_thread.hpp"
#include "protocol/request_checks.hpp"

namespace tombola {
namespace {

using std::chrono::microseconds;

actors::ForwardOptions forward_options(const GeneratorOptions& options) {
  const std::int32_t sequences =
      std::min({options.max_sequences, options.max_batch_sequences, options.max_batch_tokens});
  return {.batch = {sequences, options.max_batch_tokens, options.half_batches},
          .device = options.cuda_device.has_value()};
}

}  // namespace

GeneratorCore::GeneratorCore(std::shared_ptr<actors::Executor> executor,
                             std::unique_ptr<actors::StepLoop> steps, Model& model,
                             const GeneratorOptions& options, const Spawn& spawn)
    : executor_(std::move(executor)),
      max_sequences_(options.max_sequences),
      prompt_placeholders_(options.prompt_placeholders),
      max_context_tokens_(options.max_context_tokens),
      limits_(forward_options(options)),
      queue_(options.max_sequences, options.max_unread_events),
      forward_(*executor_, std::move(steps), model, queue_, limits_) {
  if (options.own_thread && executor_->workers() > 0) {
    mailbox_ = spawn(forward_);
  } else {
    auto lent = std::make_unique<actors::CallerMailbox>(forward_);
    on_caller_ = lent.get();
    mailbox_ = std::move(lent);
  }
}

Result<Admission> GeneratorCore::submit(Request request) noexcept {
  prepare_thread_storage();
  Result<Admission> admission = guarded([&] { return accept(std::move(request)); });
  if (!admission.ok()) executor_->observer().count_refusal();
  return admission;
}

Status GeneratorCore::cancel(SequenceId sequence) noexcept {
  return guarded([&]() -> Status {
    const Result<bool> is_first = queue_.note_cancel(sequence);
    if (!is_first.ok() || !*is_first) return is_first.status();
    try {
      actors::Span span(executor_->tracer(), {"send Cancel"});
      mailbox_->send(actors::Cancel{sequence, span.send()});
    } catch (const std::bad_alloc&) {
      queue_.forget_cancel(sequence);  // So that the host can try again.
      throw;
    }
    return {};
  });
}

void GeneratorCore::receive(std::vector<Event>& events, microseconds timeout) noexcept {
  events.clear();
  constexpr std::chrono::hours a_year{24 * 365};  // Keeps the deadline from overflowing.
  const Clock::time_point deadline = Clock::now() + std::clamp<microseconds>(timeout, {}, a_year);
  if (on_caller_ != nullptr) {
    drive_and_receive(events, deadline);
  } else {
    receive_from_actor(events, deadline);
  }
}

int GeneratorCore::descriptor() {
  return on_caller_ != nullptr ? forward_.steps().descriptor() : queue_.wakeup().descriptor();
}

void GeneratorCore::stop() noexcept {
  forward_.stop();
  queue_.wakeup().raise();
}

Status GeneratorCore::check_fit(const Request& request, const Vocabulary& vocabulary) const {
  if (request.prompt.empty()) return invalid("prompt: the model needs at least one token");
  const std::size_t length = request.prompt.size() + request.output.size();
  if (std::cmp_greater_equal(length, max_context_tokens_)) {
    return invalid("prompt: " + std::to_string(length) + " tokens leave no room in a context of " +
                   std::to_string(max_context_tokens_));
  }
  if (request.params.beam_width > limits_.batch.sequences) {
    return invalid("beam_width: a batch holds " + std::to_string(limits_.batch.sequences));
  }
  if (request.params.n > max_sequences_) {
    return invalid("n: max_sequences is " + std::to_string(max_sequences_));
  }
  return prompt_placeholders_ ? Status{} : refuse_placeholders(request.prompt, vocabulary.size);
}

Result<Admission> GeneratorCore::accept(Request request) {
  Result<Admission> admission = kernels::make_admission(request, forward_.steps().vocabulary());
  if (!admission.ok()) return admission;
  if (Status status = check_fit(request, forward_.steps().vocabulary()); !status.ok())
    return status;
  const std::vector<SequenceId>& ids = admission->sequences;
  const Result<std::int64_t> bytes_each = forward_.steps().reserve(request, ids.size());
  if (!bytes_each.ok()) return bytes_each.status();
  const Status status = guarded([&] {
    Status room = queue_.reserve(ids);
    if (room.ok()) send(std::move(request), *admission, *bytes_each);
    return room;
  });
  if (status.ok()) return admission;
  queue_.unreserve(ids);
  forward_.steps().release(*bytes_each * std::ssize(ids));
  return status;
}

/// The model and the sequence's history share one list of tokens. It is made here, on the client's
/// thread, since copying a long prompt would delay a pass.
void GeneratorCore::send(Request request, const Admission& admission,
                         std::int64_t state_bytes_each) {
  const auto context_left = max_context_tokens_ - static_cast<std::int32_t>(request.prompt.size());
  request.params.max_tokens =
      std::min(request.params.max_tokens.value_or(context_left), context_left);
  auto tokens = std::make_shared<std::vector<Token>>(std::exchange(request.prompt, {}));
  tokens->insert(tokens->end(), request.output.begin(), request.output.end());
  tokens->shrink_to_fit();
  actors::Span span(executor_->tracer(), {"send Submit"});
  mailbox_->send(
      actors::Submit{std::make_shared<actors::Submission>(actors::Submission{
                         std::move(request), admission, state_bytes_each, std::move(tokens)}),
                     span.send()});
}

void GeneratorCore::receive_from_actor(std::vector<Event>& events, Clock::time_point deadline) {
  for (queue_.take(events); events.empty(); queue_.take(events)) {
    const Clock::duration left = deadline - Clock::now();
    if (left.count() <= 0 || forward_.stopping()) return;
    queue_.wakeup().wait(left);
  }
  forward_.steps().wake();  // It may have paused for want of room.
}

void GeneratorCore::drive_and_receive(std::vector<Event>& events, Clock::time_point deadline) {
  for (;;) {
    const bool progressed = on_caller_->run_step();
    queue_.take(events);
    const auto left = std::chrono::ceil<microseconds>(deadline - Clock::now());
    if (!events.empty() || left.count() <= 0 || forward_.stopping()) {
      if (progressed || !events.empty()) forward_.steps().wake();  // There may be more to do.
      return;
    }
    if (!progressed) forward_.steps().wait(left);
  }
}

}  // namespace tombola
