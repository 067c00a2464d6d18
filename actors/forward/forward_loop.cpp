#include "actors/forward/forward_loop.hpp"

#include <algorithm>
#include <utility>

namespace tombola::actors {
namespace {

Event failure(SequenceId sequence, Status status) {
  return {.sequence = sequence, .finish = Finish::error, .status = std::move(status)};
}

/// The model's code runs under its own guard, so only an allocation can throw here. The message is
/// short enough to need none.
Status out_of_memory() { return {Code::internal_error, "out of memory"}; }

void take_token(Member& member, Token token) {
  member.last_token = token;
  ++member.length;
  member.device_token = nullptr;
  member.held_tokens = std::max(member.held_tokens - 1, 0);
  member.prompt.reset();
}

}  // namespace

ForwardLoop::ForwardLoop(Executor& executor, std::unique_ptr<StepLoop> steps, Model& model,
                         EventSink& sink, const ForwardOptions& options)
    : sink_(sink),
      options_(options),
      steps_(std::move(steps)),
      model_(model, executor),
      roster_(model_),
      former_(roster_, options.batch,
              [this, has_workers = executor.workers() > 0](SequenceId sequence) {
                return !has_workers || steps_->ready(sequence);
              }),
      starter_(*steps_, roster_,
               {.has_workers = executor.workers() > 0, .overlap = options.batch.halves}),
      wants_device_tokens_(options.device) {}

// The step loop goes first: it may still be reading the starter's copies of rows.
ForwardLoop::~ForwardLoop() { steps_.reset(); }

void ForwardLoop::admit(Submission submission) noexcept {
  Status status;
  try {
    enrol(submission);
    status = steps_->admit(std::move(submission.request), submission.admission);
  } catch (const std::exception&) {
    status = out_of_memory();
  }
  if (status.ok()) return;
  for (const SequenceId sequence : submission.admission.sequences) {
    if (Member* member = roster_.find(sequence)) roster_.remove(*member);
    sink_.push(failure(sequence, status));
  }
  sink_.flush();
}

void ForwardLoop::enrol(Submission& submission) {
  Request& request = submission.request;
  const auto prompt_length = static_cast<std::int32_t>(request.prompt.size());
  const std::int32_t context_left = options_.max_context_tokens - prompt_length;
  const std::int32_t max_tokens =
      std::min(request.params.max_tokens.value_or(context_left), context_left);
  request.params.max_tokens = max_tokens;

  auto prompt = std::make_shared<std::vector<Token>>();
  prompt->reserve(request.prompt.size() + request.output.size());
  prompt->insert(prompt->end(), request.prompt.begin(), request.prompt.end());
  prompt->insert(prompt->end(), request.output.begin(), request.output.end());
  const Member pattern{.prompt = prompt,
                       .last_token = prompt->back(),
                       .length = static_cast<std::int32_t>(prompt->size()),
                       .max_length = prompt_length + max_tokens,
                       .held_tokens = options_.device ? 1 : 0};

  const bool beams = request.params.beam_width > 1;
  for (std::span<const SequenceId> rest = submission.admission.sequences; !rest.empty();) {
    const std::size_t count = std::min<std::size_t>(rest.size(), options_.batch.sequences);
    roster_.add(rest.first(count), pattern, beams);
    rest = rest.subspan(count);
  }
}

void ForwardLoop::cancel(SequenceId sequence) noexcept {
  fail(sequence, {Code::cancelled, "cancelled"});
  sink_.flush();
}

void ForwardLoop::end_all(const Status& status) noexcept {
  while (const Member* member = roster_.any()) fail(member->id, status);
  sink_.flush();
}

bool ForwardLoop::advance() noexcept {
  try {
    bool progressed = collect();
    if (!starter_.holds_rows() && run_pass()) {
      progressed = true;
      collect();
    }
    if (starter_.holds_rows() && !starter_.borrows_logits()) {
      starter_.draw(events_);
      handle(events_);
      progressed = true;
    }
    return progressed;
  } catch (const std::exception&) {
    end_all(out_of_memory());
    return true;
  }
}

bool ForwardLoop::collect() {
  steps_->receive(events_);
  for (const Event& event : events_) starter_.landed(event.sequence);
  handle(events_);
  return !events_.empty();
}

bool ForwardLoop::run_pass() {
  const FormedBatch& batch = former_.form(sink_.room());
  for (const Casualty& casualty : batch.casualties) fail(casualty.sequence, casualty.status);
  if (!batch.casualties.empty()) sink_.flush();
  if (batch.chunks.empty()) return !batch.casualties.empty();

  if (std::exchange(wants_device_tokens_, false)) {
    starter_.run_ahead_through(model_.device_tokens(options_.batch.sequences));
  }
  const Result<Logits> logits = model_.forward({batch.chunks});
  const Status status = logits.ok() ? starter_.hold(*logits, batch.rows) : logits.status();
  if (!logits.ok() || !status.ok()) {
    for (const SequenceId sequence : batch.sequences) fail(sequence, status);
    sink_.flush();
  }
  return true;
}

void ForwardLoop::handle(const std::vector<Event>& events) {
  if (events.empty()) return;
  for (const Event& event : events) {
    Member* member = roster_.find(event.sequence);
    if (member == nullptr) continue;  // Ended here while its row was in flight.
    member->rows_due = std::max(member->rows_due - 1, 0);
    if (event.finish != Finish::none) {
      finish(*member, event);
    } else if (!member->cohort->beams) {
      take_token(*member, event.token.value());
      sink_.push(event);
    } else if (event.dropped || event.parent.value_or(member->id) != member->id) {
      roster_.drop(*member);
    } else {
      take_token(*member, event.token.value());
    }
  }
  // Copies of caches come after all the releases, which make room for them.
  for (const Event& event : events) {
    if (event.finish != Finish::none || event.parent.value_or(event.sequence) == event.sequence) {
      continue;
    }
    if (Member* beam = roster_.find(event.sequence)) adopt_parent(*beam, event);
  }
  sink_.flush();
}

void ForwardLoop::adopt_parent(Member& beam, const Event& event) {
  const Member* parent = roster_.find(event.parent.value());
  const Status status = parent != nullptr ? roster_.fork(*parent, beam)
                                          : Status{Code::internal_error, "a beam has no parent"};
  if (!status.ok()) return fail(beam.id, {status.code, "beam_width: " + status.message});
  beam.length = beam.fed;
  take_token(beam, event.token.value());
}

void ForwardLoop::finish(Member& member, const Event& event) {
  // It cannot fail in a way that matters: the sequence is open, or went with its search.
  static_cast<void>(steps_->close(member.id));
  roster_.remove(member);
  sink_.push(event);
}

void ForwardLoop::fail(SequenceId sequence, const Status& status) {
  Member* member = roster_.find(sequence);
  if (member == nullptr) return;
  const Cohort& cohort = *member->cohort;
  while (cohort.beams && cohort.members.size() > 1) {
    Member* other = cohort.members[cohort.members[0] == member ? 1 : 0];
    finish(*other, failure(other->id, status));
  }
  finish(*member, failure(sequence, status));
}

}  // namespace tombola::actors
