#include "adapters/llama/slot_sampler.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <utility>

#include "protocol/failure.hpp"

namespace tombola::llama {
namespace {

constexpr float masked = -std::numeric_limits<float>::infinity();

Event failed(Status status) { return {.finish = Finish::error, .status = std::move(status)}; }

std::span<llama_token_data> all_of(const llama_token_data_array& candidates) {
  return {candidates.data, candidates.size};
}

/// Tokens that an earlier sampler dropped are masked.
Status scatter(std::span<const llama_token_data> candidates, std::vector<float>& row) {
  std::size_t in_order = 0;
  const std::size_t most = std::min(candidates.size(), row.size());
  for (; in_order < most && std::cmp_equal(candidates[in_order].id, in_order); ++in_order) {
    row[in_order] = candidates[in_order].logit;
  }
  std::ranges::fill(std::span(row).subspan(in_order), masked);
  for (const llama_token_data& candidate : candidates.subspan(in_order)) {
    if (candidate.id < 0 || candidate.id >= std::ssize(row)) {
      return invalid("candidates: " + std::to_string(candidate.id) + " is outside the vocabulary");
    }
    row[candidate.id] = candidate.logit;
  }
  return {};
}

llama_token_data* find(std::span<llama_token_data> candidates, Token token) {
  if (token < std::ssize(candidates) && candidates[token].id == token) return &candidates[token];
  const auto found = std::ranges::find(candidates, token, &llama_token_data::id);
  return found == candidates.end() ? nullptr : &*found;
}

/// Leaves only the choice, so that a sampler later in the chain cannot make another.
void select(llama_token_data_array& candidates, llama_token_data& choice) {
  std::swap(candidates.data[0], choice);
  candidates.data[0].p = 1;
  candidates = {.data = candidates.data, .size = 1, .selected = 0, .sorted = true};
}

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

Result<SequenceId> SlotSampler::sequence() {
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
      select(candidates, *end);
      return;
    }
  }
  const Status status = guarded([&] {
    event_ = draw(candidates);
    return Status{};
  });
  if (!status.ok()) event_ = failed(copy_of(status));

  // llama.cpp aborts if nothing is selected, so a failure selects an end token if it can.
  llama_token_data* choice = event_.token ? find(all_of(candidates), *event_.token) : nullptr;
  if (choice == nullptr) choice = best_end(candidates);
  if (choice == nullptr && candidates.size > 0) {
    choice = &*std::ranges::max_element(all_of(candidates), {}, &llama_token_data::logit);
  }
  if (choice != nullptr) select(candidates, *choice);
}

Event SlotSampler::draw(const llama_token_data_array& candidates) {
  progress_.generating = true;
  const std::uint32_t attempt = progress_.draws++;
  if (Status status = scatter(all_of(candidates), pool_->row); !status.ok()) return failed(status);
  const Result<SequenceId> id = sequence();
  if (!id.ok()) return failed(id.status());

  // llama.cpp's tools draw, ask the grammar, and only then mask and draw again.
  const Row row{.sequence = *id};
  const Step step{.logits = {.data = pool_->row.data(), .rows = 1},
                  .rows = {&row, 1},
                  .commit = false,
                  .attempt = attempt};
  if (Status status = pool_->sampler.sample(step, pool_->events); !status.ok()) {
    return failed(status);
  }
  return std::move(pool_->events.front());
}

void SlotSampler::accept(Token token) noexcept {
  const Status status = guarded([&] {
    if (token < 0 || token >= std::ssize(pool_->row)) {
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

void SlotSampler::commit(Token token) {
  const bool follows_draw = progress_.draws > 0;
  const Result<SequenceId> id = sequence();
  Result<Event> committed = id.ok() ? pool_->sampler.commit(*id, token) : id.status();
  Event event = committed.ok() ? *std::move(committed) : failed(committed.status());
  if (follows_draw && event_.token == token) event.logprobs = std::move(event_.logprobs);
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

void SlotSampler::record(const Event& event) {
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

bool SlotSampler::is_end(Token token) const {
  return std::ranges::find(pool_->end_tokens, token) != pool_->end_tokens.end();
}

llama_token_data* SlotSampler::best_end(const llama_token_data_array& candidates) const {
  llama_token_data* best = nullptr;
  for (const Token token : pool_->end_tokens) {
    llama_token_data* end = find(all_of(candidates), token);
    if (end == nullptr || end->logit == masked) continue;
    if (best == nullptr || end->logit > best->logit) best = end;
  }
  return best;
}

}  // namespace tombola::llama
