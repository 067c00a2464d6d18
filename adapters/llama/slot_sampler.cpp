#include "adapters/llama/slot_sampler.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "adapters/llama/candidates.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_path.hpp"

namespace tombola::llama {
namespace {

Event failed(Status status) { return {.finish = Finish::error, .status = std::move(status)}; }

}  // namespace

SlotSampler::SlotSampler(std::shared_ptr<SamplerPool> pool, Params params,
                         std::vector<Token> prompt)
    : pool_(std::move(pool)),
      params_(std::move(params)),
      given_seed_(params_.seed),
      tokens_(std::move(prompt)),
      given_prompt_size_(tokens_.size()),
      progress_{.prompt_size = given_prompt_size_} {}

Result<Admission> SlotSampler::open() {
  const auto output = tokens_.begin() + static_cast<std::ptrdiff_t>(progress_.prompt_size);
  Result<Admission> admission = pool_->sampler.open({.params = params_,
                                                     .prompt = {tokens_.begin(), output},
                                                     .output = {output, tokens_.end()},
                                                     .sample = progress_.turn,
                                                     .steering = progress_.steering});
  if (admission.ok()) {
    sequence_ = admission->sequence;
    params_.seed = admission->seed;
  }
  return admission;
}

void SlotSampler::close() noexcept {
  if (sequence_) static_cast<void>(pool_->sampler.close(*sequence_));
  sequence_.reset();
}

TOMBOLA_STEP_PATH Result<SequenceId> SlotSampler::sequence() {
  if (sequence_) return *sequence_;
  const Result<Admission> admission = open();
  if (!admission.ok()) return admission.status();
  return admission->sequence;
}

void SlotSampler::apply(llama_token_data_array& candidates) noexcept {
  if (progress_.owed_end != Finish::none) {
    // A grammar may forbid the end for now, and would abort if it were given one.
    if (llama_token_data* end = best_end(candidates)) {
      event_ = {.token = end->id, .finish = progress_.owed_end};
      select_alone(candidates, *end);
      return;
    }
  }
  const Status status = guarded([&] {
    event_ = draw(candidates);
    // With `max_tokens` of 0, the turn ends before its first token.
    if (!event_.token && event_.status.ok()) record(Event(event_));
    return Status{};
  });
  if (!status.ok()) event_ = failed(copy_of(status));
  if (event_.token) return;

  // llama.cpp aborts if nothing is selected, so a failure selects an end token if it can.
  llama_token_data* choice = best_end(candidates);
  if (choice == nullptr && candidates.size > 0) {
    const std::span all(candidates.data, candidates.size);
    choice = &*std::ranges::max_element(all, {}, &llama_token_data::logit);
  }
  if (choice != nullptr) select_alone(candidates, *choice);
}

Event SlotSampler::draw(llama_token_data_array& candidates) {
  progress_.generating = true;
  const std::uint32_t attempt = progress_.draws++;
  const auto size = static_cast<std::size_t>(pool_->size);
  const Result<Layout> layout = copy_to_row(candidates, {pool_->row.data(), size});
  if (!layout.ok()) return failed(layout.status());
  const Result<SequenceId> id = sequence();
  if (!id.ok()) return failed(id.status());

  // llama.cpp's tools draw, ask the grammar, and only then mask and draw again.
  const Row row{.sequence = *id, .probabilities = pool_->probabilities.data()};
  const Step step{.logits = {.data = pool_->row.data(), .rows = 1},
                  .rows = {&row, 1},
                  .commit = false,
                  .attempt = attempt};
  if (Status status = pool_->sampler.sample(step, pool_->events); !status.ok()) {
    return failed(status);
  }
  Event& event = pool_->events.front();
  if (!event.token) return std::move(event);
  // A thinking budget forces its tokens whatever the row says, and llama.cpp needs a candidate.
  if (const auto* choice = find(candidates, *event.token); !choice || choice->logit == masked) {
    return failed({Code::no_candidate, "candidates: an earlier sampler removed a forced token"});
  }
  keep_survivors(candidates, *layout, {pool_->probabilities.data(), size});
  select(candidates, *find(candidates, *event.token));
  return std::move(event);
}

TOMBOLA_STEP_PATH void SlotSampler::accept(Token token) noexcept {
  const Status status = guarded([&] {
    if (token < 0 || token >= pool_->size) {
      return invalid("token: " + std::to_string(token) + " is outside the vocabulary");
    }
    if (progress_.generating) {
      commit(token);
    } else {
      tokens_.push_back(token);
      progress_.prompt_size = tokens_.size();
      progress_.owed_end = Finish::none;
      close();
    }
    return Status{};
  });
  if (!status.ok()) event_ = failed(copy_of(status));
}

TOMBOLA_STEP_PATH void SlotSampler::commit(Token token) {
  const bool follows_draw = progress_.draws > 0;
  const Result<SequenceId> id = sequence();
  Result<Event> committed = id.ok() ? pool_->sampler.commit(*id, token) : id.status();
  Event event = committed.ok() ? *std::move(committed) : failed(committed.status());
  if (follows_draw && event_.token == token) {
    event.logprobs = std::move(event_.logprobs);
    event.entropy = event_.entropy;
    event.sampling_mask = std::move(event_.sampling_mask);
    event.token_logprobs = std::move(event_.token_logprobs);
  }
  if (follows_draw && !event_.status.ok()) event = failed(event_.status);
  event.token = token;

  if (event.finish != Finish::none) progress_.owed_end = event.finish;
  if (is_end(token) || event.finish == Finish::error) progress_.owed_end = Finish::none;
  record(event);
}

void SlotSampler::note_sampled(const Event& event) {
  progress_.owed_end = Finish::none;
  progress_.generating = true;
  record(event);
}

TOMBOLA_STEP_PATH void SlotSampler::note_drawn(Event event) {
  progress_.generating = true;
  progress_.draws = 1;
  event_ = std::move(event);
}

bool SlotSampler::undo_draw() {
  if (!has_drawn()) {
    if (!sequence_ || !pool_->sampler.roll_back(*sequence_, 1).ok()) return false;
    tokens_.pop_back();
  }
  progress_.draws = 0;
  return true;
}

TOMBOLA_STEP_PATH void SlotSampler::record(const Event& event) {
  if (event.token) tokens_.push_back(*event.token);
  if (event.steering) progress_.steering = event.steering;
  progress_.draws = 0;
  if (event.finish != Finish::none) {
    close();
    progress_.prompt_size = tokens_.size();
    progress_.generating = false;
    ++progress_.turn;
  }
  event_ = event;
}

void SlotSampler::reset() noexcept {
  close();
  params_.seed = given_seed_;
  tokens_.resize(given_prompt_size_);
  progress_ = {.prompt_size = given_prompt_size_};
  event_ = {};
}

void SlotSampler::part_from_original() {
  if (!sequence_) return;
  const Result<SequenceId> copy = pool_->sampler.fork(*std::exchange(sequence_, std::nullopt));
  // Without room now, it is opened from its tokens when it is next used.
  if (copy.ok()) sequence_ = *copy;
}

TOMBOLA_STEP_PATH bool SlotSampler::is_end(Token token) const {
  return std::ranges::find(pool_->end_tokens, token) != pool_->end_tokens.end();
}

llama_token_data* SlotSampler::best_end(const llama_token_data_array& candidates) const {
  llama_token_data* best = nullptr;
  for (const Token token : pool_->end_tokens) {
    llama_token_data* end = find(candidates, token);
    if (end == nullptr || end->logit == masked) continue;
    if (best == nullptr || end->logit > best->logit) best = end;
  }
  return best;
}

}  // namespace tombola::llama
