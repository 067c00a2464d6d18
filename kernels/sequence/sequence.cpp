#include "kernels/sequence/sequence.hpp"

#include "kernels/sequence/admission.hpp"
#include "kernels/sequence/beam_scores.hpp"
#include "protocol/failure.hpp"
#include "protocol/per_thread.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_path.hpp"

namespace tombola::kernels {
namespace {

/// Below the size at which the allocator gives memory back to the system.
constexpr std::size_t heavy_bytes = std::size_t{64} << 10;

Program program_for(const Params& params, const Vocabulary& vocabulary) {
  return params.beam_width > 1 ? beam_program(params, vocabulary)
                               : compile_program(params, vocabulary.size);
}

bool leaves_state_intact(Code code) {
  return code == Code::ok || code == Code::bad_logits || code == Code::no_candidate ||
         code == Code::device_error;
}

/// Whether a token is forced at the next pick, and after each draft token until the sequence ends.
void find_forced_picks(const History& history, std::span<const Token> draft,
                       std::vector<bool>& forced) {
  forced.assign(1, history.forced_token().has_value());
  if (draft.empty()) return;
  History trial = history;
  for (const Token token : draft) {
    if (trial.append(token).finish != Finish::none) return;
    forced.push_back(trial.forced_token().has_value());
  }
}

}  // namespace

Sequence::Sequence(std::shared_ptr<const Lexicon> lexicon, Request request, std::uint64_t seed,
                   const Progress& progress, const std::atomic<bool>* cancelled,
                   std::shared_ptr<const std::vector<Token>> shared_tokens, PlanOn plan_on)
    : params_(std::make_shared<const Params>(std::move(request.params))),
      program_(program_for(*params_, lexicon->vocabulary())),
      fixed_bytes_(tombola::state_bytes(*params_, 0, program_.vocabulary_size)),
      seed_(seed),
      sample_(request.sample),
      steering_(program_.initial_steering()),
      end_reported_(progress.end_reported),
      plan_on_(plan_on) {
  WorkMeter work(cancelled);
  work.check();
  if (request.steering) steering_ = *request.steering;
  for (const Steering& earlier : progress.earlier_steering) {
    push_tightly(earlier_steering_, program_.moving_part(earlier));
  }
  if (progress.drawn) drawn_ = {progress.drawn->token, progress.drawn->steering};
  if (request.processor)
    constraint_.emplace(std::move(request.processor), program_.vocabulary_size);
  const std::size_t shared_size = shared_tokens ? shared_tokens->size() - request.output.size() : 0;
  Tokens prompt = shared_tokens
                      ? Tokens(std::move(shared_tokens), shared_size, program_.vocabulary_size)
                      : Tokens(std::move(request.prompt), program_.vocabulary_size);
  history_.emplace(std::move(lexicon), params_, std::move(prompt), request.output, &work,
                   plan_on == PlanOn::host);
  longest_history_ = history_->size();
  work.check();
  plan();
}

Sequence Sequence::fork(std::int32_t sample) const {
  Sequence copy;
  if (constraint_) copy.constraint_ = constraint_->fork();
  copy.params_ = params_;
  copy.history_ = history_;
  copy.program_ = program_;
  copy.fixed_bytes_ = fixed_bytes_;
  copy.longest_history_ = longest_history_;
  copy.seed_ = seed_;
  copy.sample_ = sample;
  copy.steering_ = steering_;
  copy.earlier_steering_ = earlier_steering_;
  copy.drawn_ = drawn_;
  copy.end_reported_ = end_reported_;
  copy.plan_on_ = plan_on_;
  return copy;
}

Snapshot Sequence::snapshot() const {
  Snapshot snapshot{.has_processor = constraint_.has_value()};
  Request& request = snapshot.request;
  request.params = *params_;
  request.params.seed = seed_;
  request.params.n = 1;  // The request's other samples are sequences of their own.
  request.prompt.assign(history_->prompt().begin(), history_->prompt().end());
  request.output.assign(history_->output().begin(), history_->output().end());
  request.sample = sample_;
  if (steers(*params_)) request.steering = steering_;

  Progress& progress = snapshot.progress;
  for (const float earlier : earlier_steering_) {
    progress.earlier_steering.push_back(program_.with_moving_part(steering_, earlier));
  }
  if (drawn_ && program_.has_steering()) {
    progress.drawn = {drawn_->token, drawn_->steering};
  }
  progress.end_reported = end_reported_;
  return snapshot;
}

Status Sequence::why_not_live() const noexcept {
  if (failure_.ok()) return status_of(Code::invalid_argument, "sequence: it has ended");
  return copy_of(failure_);
}

Event Sequence::refusal() noexcept {
  // A resumed output can be complete already, and the host has yet to hear so.
  if (failure_.ok() && !std::exchange(end_reported_, true)) {
    Event event{.finish = history_->finish()};
    event.status = guarded([&] {
      event.stop_reason = history_->stop_reason();
      return Status{};
    });
    if (!event.status.ok()) event.finish = Finish::error;
    return event;
  }
  return {.finish = Finish::error, .status = why_not_live()};
}

TOMBOLA_STEP_PATH bool Sequence::planned() const {
  return !live() || (plan_cost_ns() == 0 && (!constraint_ || constraint_->current()));
}

TOMBOLA_STEP_PATH void Sequence::plan() {
  if (!live()) return;
  if (plan_on_ == PlanOn::host) history_->plan();
  if (constraint_ && !constraint_->current()) {
    auto& forced = per_thread<Sequence, std::vector<bool>>();
    find_forced_picks(*history_, constraint_->foreseen(), forced);
    constraint_->update(history_->output(), forced);
  }
}

TOMBOLA_STEP_PATH DrawInput Sequence::draw_input(bool proposal, std::uint32_t attempt) const {
  const auto position = static_cast<std::int32_t>(history_->output().size());
  return {.program = program_,
          .random = RandomBits::make(seed_, position, sample_, proposal, attempt),
          .steering = steering_};
}

TOMBOLA_STEP_PATH void Sequence::commit(Token token, Event& event) {
  if (program_.has_steering()) {
    push_tightly(earlier_steering_, program_.moving_part(steering_));
    if (drawn_ && drawn_->token == token) steering_ = drawn_->steering;
    event.steering = steering_;
  }
  drawn_.reset();
  History::Appended appended = history_->append(token);
  note_length();
  event.token = token;
  event.finish = appended.finish;
  if (appended.finish == Finish::stop) event.stop_reason = history_->stop_reason();
  event.text = std::move(appended.text);
  end_reported_ = appended.finish != Finish::none;
}

void Sequence::catch_up(std::span<const Token> tokens, const Steering& steering) {
  if (tokens.empty()) return;
  Event unread;
  for (const Token token : tokens) commit(token, unread);
  // The device keeps only the latest steering, so there is no going back past it.
  steering_ = steering;
  earlier_steering_.clear();
  device_copy_.size = history_->size();
}

Status Sequence::roll_back(std::int32_t count) {
  if (!leaves_state_intact(failure_.code)) return failure_;
  const auto tokens = static_cast<std::size_t>(count);
  if (count < 0 || tokens > history_->output().size()) {
    return invalid("count: must be from 0 to the " + std::to_string(history_->output().size()) +
                   " tokens of the output");
  }
  if (program_.has_steering() && tokens > earlier_steering_.size()) {
    return invalid(
        "count: mirostat and adaptive-p cannot go back into a resumed output, or into tokens that "
        "array steps drew on a device");
  }
  if (count > 0 && constraint_ && !constraint_->can_roll_back()) {
    return invalid("processor: it cannot roll back");
  }
  failure_ = {};
  drawn_.reset();
  device_copy_.rolled_back = true;
  device_copy_.size = std::min(device_copy_.size, history_->size() - count);
  if (count == 0) return {};

  if (program_.has_steering()) {
    steering_ =
        program_.with_moving_part(steering_, earlier_steering_[earlier_steering_.size() - tokens]);
    earlier_steering_.resize(earlier_steering_.size() - tokens);
  }
  end_reported_ = false;
  failure_ = guarded([&] {
    history_->roll_back(count);
    return Status{};
  });
  note_length();
  return failure_;
}

TOMBOLA_STEP_PATH void Sequence::note_length() {
  longest_history_ = std::max(longest_history_, history_->size());
  if (constraint_) constraint_->note_length(history_->output().size());
}

TOMBOLA_STEP_PATH std::int64_t Sequence::state_bytes() const noexcept {
  return fixed_bytes_ + longest_history_ * history_token_bytes(program_.has_steering()) +
         (constraint_ ? constraint_->mask_bytes() : 0);
}

bool Sequence::heavy() const {
  return constraint_ || (history_ && history_->memory_bytes() > heavy_bytes);
}

}  // namespace tombola::kernels
