#include "actors/batching/forward_loop.hpp"

#include <algorithm>
#include <utility>

#include "protocol/failure.hpp"

namespace tombola::actors {
namespace {

/// About as dear to copy as it is to wake a preprocessor.
constexpr std::size_t longest_prompt_copied_here = 8192;

/// A copy stays in a preprocessor's mailbox even if its request is cancelled.
constexpr std::int64_t most_copies_aside = 32;

/// It cannot throw, so ending several sequences never stops halfway and is never done twice.
Event failure(SequenceId sequence, const Status& status) noexcept {
  return {.sequence = sequence, .finish = Finish::error, .status = copy_of(status)};
}

/// The message is short enough to need no memory.
Status out_of_memory() { return {Code::internal_error, "out of memory"}; }

void take_token(Member& member, Token token) {
  member.last_token = token;
  ++member.length;
  member.device_token = nullptr;
  member.prompt.reset();
}

}  // namespace

ForwardLoop::ForwardLoop(Executor& executor, std::unique_ptr<StepLoop> steps, Model& model,
                         EventSink& sink, const ForwardOptions& options)
    : executor_(executor),
      sink_(sink),
      options_(options),
      steps_(std::move(steps)),
      model_(model, executor),
      requests_(model_),
      former_(requests_, options.batch,
              [this, has_workers = executor.workers() > 0](SequenceId sequence) {
                return !has_workers || steps_->ready(sequence);
              }),
      starter_(*steps_, requests_,
               {.max_rows = options.batch.sequences,
                .has_workers = executor.workers() > 0,
                .overlap = options.batch.halves}),
      wants_device_tokens_(options.device) {
  events_.reserve(options.batch.sequences);
}

// The step loop goes first: it may still be reading the starter's copies of rows.
ForwardLoop::~ForwardLoop() { steps_.reset(); }

void ForwardLoop::admit(Submission submission) noexcept {
  try {
    open_copied(/*wait=*/false);
    const bool copy_aside = submission.request.prompt.size() > longest_prompt_copied_here &&
                            executor_.workers() > 0 && requests_.running_members() > 0 &&
                            copy_count_.use_count() <= most_copies_aside;
    const bool put_off =
        copy_aside || !steps_->has_slots_for(submission.admission.sequences.size());
    const std::shared_ptr<PromptCopy> prompt = enrol(submission, put_off || options_.device);
    if (put_off) {
      copy_aside ? executor_.send_preprocessor(prompt) : prompt->prepare();
      Unopened& place = unopened_.emplace_back();  // If this throws, the submission is intact.
      place = {std::move(submission), prompt};
    } else {
      open(submission, *prompt);
    }
  } catch (const std::exception&) {
    for (const SequenceId sequence : submission.admission.sequences) {
      if (Member* member = requests_.find(sequence)) requests_.remove(*member);
      sink_.push(failure(sequence, out_of_memory()));
    }
    sink_.flush();
  }
}

/// Takes the request's prompt, and returns the means to give it back.
std::shared_ptr<PromptCopy> ForwardLoop::enrol(Submission& submission, bool hold_first_row) {
  Request& request = submission.request;
  const auto prompt_length = static_cast<std::int32_t>(request.prompt.size());
  const std::int32_t context_left = options_.max_context_tokens - prompt_length;
  const std::int32_t max_tokens =
      std::min(request.params.max_tokens.value_or(context_left), context_left);
  request.params.max_tokens = max_tokens;

  auto prompt = std::make_shared<std::vector<Token>>(std::move(request.prompt));
  prompt->insert(prompt->end(), request.output.begin(), request.output.end());
  const Member pattern{.prompt = prompt,
                       .last_token = prompt->back(),
                       .length = static_cast<std::int32_t>(prompt->size()),
                       .max_length = prompt_length + max_tokens,
                       .has_processor = request.processor != nullptr,
                       .awaits_admission = hold_first_row};

  const bool beams = request.params.beam_width > 1;
  for (std::span<const SequenceId> rest = submission.admission.sequences; !rest.empty();) {
    const std::size_t count = std::min<std::size_t>(rest.size(), options_.batch.sequences);
    requests_.add(rest.first(count), pattern, beams);
    rest = rest.subspan(count);
  }
  return std::make_shared<PromptCopy>(prompt, prompt_length, copy_count_);
}

void ForwardLoop::open(Submission& submission, PromptCopy& prompt) {
  const Status status = guarded([&] {
    submission.request.prompt = prompt.take();
    return steps_->admit(std::move(submission.request), submission.admission);
  });
  for (const SequenceId sequence : submission.admission.sequences) {
    if (!status.ok()) {
      fail(sequence, status);
    } else if (requests_.find(sequence) == nullptr) {
      static_cast<void>(steps_->close(sequence));  // It ended while its prompt was being copied.
    }
  }
  sink_.flush();
}

bool ForwardLoop::open_copied(bool wait) {
  return 0 < unopened_.remove_if([&](Unopened& each) {
    const std::vector<SequenceId>& ids = each.submission.admission.sequences;
    const auto left = std::ranges::count_if(ids, [&](SequenceId id) { return requests_.find(id); });
    if (left == 0) return true;
    // A request is opened whole, so it must be before a newcomer takes an ended sample's place.
    if (!wait && !each.prompt->done() && left == std::ssize(ids)) return false;
    if (!steps_->has_slots_for(ids.size())) return false;
    open(each.submission, *each.prompt);
    return true;
  });
}

void ForwardLoop::cancel(SequenceId sequence) noexcept {
  fail(sequence, {Code::cancelled, "cancelled"});
  sink_.flush();
}

void ForwardLoop::end_all(const Status& status) noexcept {
  while (const Member* member = requests_.any()) fail(member->id, status);
  sink_.flush();
}

bool ForwardLoop::advance() noexcept {
  try {
    open_copied(/*wait=*/false);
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
    return progressed || open_copied(/*wait=*/true);
  } catch (const std::exception& bug) {
    // What can fail is caught where it touches the fewest sequences.
    end_all(status_of(Code::internal_error, bug.what()));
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
  starter_.pass_begins();
  const Result<Logits> logits = model_.forward({batch.chunks});
  const Status status = logits.ok() ? guarded([&] { return starter_.hold(*logits, batch.rows); })
                                    : copy_of(logits.status());
  if (!logits.ok() || !status.ok()) {
    for (const SequenceId sequence : batch.sequences) fail(sequence, status);
    sink_.flush();
  }
  return true;
}

void ForwardLoop::handle(const std::vector<Event>& events) {
  if (events.empty()) return;
  for (const Event& event : events) {
    Member* member = requests_.find(event.sequence);
    if (member == nullptr) continue;  // Ended here while its row was in flight.
    member->rows_due = std::max(member->rows_due - 1, 0);
    if (event.finish == Finish::error && member->group->beams) {
      fail(member->id, event.status);  // A beam that had no row may have no event.
    } else if (event.finish != Finish::none) {
      finish(*member, event);
    } else if (!member->group->beams) {
      take_token(*member, event.token.value());
      if (!sink_.push(event)) fail(member->id, out_of_memory());
    } else if (event.dropped || event.parent.value_or(member->id) != member->id) {
      requests_.drop(*member);
    } else {
      take_token(*member, event.token.value());
    }
  }
  // Copies of caches come after all the releases, which make room for them.
  for (const Event& event : events) {
    if (event.finish != Finish::none || event.parent.value_or(event.sequence) == event.sequence) {
      continue;
    }
    if (Member* beam = requests_.find(event.sequence)) adopt_parent(*beam, event);
  }
  sink_.flush();
}

void ForwardLoop::adopt_parent(Member& beam, const Event& event) {
  const Member* parent = requests_.find(event.parent.value());
  const Status status = parent != nullptr ? requests_.fork(*parent, beam)
                                          : status_of(Code::internal_error, "a beam has no parent");
  if (!status.ok()) {
    return fail(beam.id, status_of(status.code, {"beam_width: ", status.message.c_str()}));
  }
  beam.length = beam.fed;
  take_token(beam, event.token.value());
}

void ForwardLoop::finish(Member& member, const Event& event) {
  // It cannot fail in a way that matters: the sequence is open, or went with its search.
  static_cast<void>(steps_->close(member.id));
  requests_.remove(member);
  sink_.push(event);
}

void ForwardLoop::fail(SequenceId sequence, const Status& status) {
  Member* member = requests_.find(sequence);
  if (member == nullptr) return;
  const SequenceGroup& group = *member->group;
  while (group.beams && group.members.size() > 1) {
    Member* other = group.members[group.members[0] == member ? 1 : 0];
    finish(*other, failure(other->id, status));
  }
  finish(*member, failure(sequence, status));
}

}  // namespace tombola::actors
