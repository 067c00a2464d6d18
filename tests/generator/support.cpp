#include "tests/generator/support.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>
#include <utility>

#include "tombola/sampler.hpp"

namespace tombola::testing {
namespace {

constexpr std::chrono::minutes patience{1};
constexpr std::int32_t row_padding = 3;

}  // namespace

WatchedModel::WatchedModel(const SimulatedOptions& options)
    : inner(value_of(SimulatedModel::create(options))), vocabulary_size_(options.vocabulary_size) {}

Result<Logits> WatchedModel::forward(const Batch& batch) {
  std::vector<float>& buffer = buffers_[keeps_previous ? passes % 2 : 0];
  std::ranges::fill(buffer, NAN);
  ++passes;
  std::int64_t tokens = 0;
  for (const Chunk& chunk : batch.chunks) {
    touch(chunk.sequence);
    tokens += chunk.device_token != nullptr ? 1 : std::ssize(chunk.tokens);
    tokens_fed_ahead += chunk.device_token != nullptr ? 1 : 0;
  }
  tokens_fed += tokens;
  most_tokens = std::max(most_tokens, tokens);
  most_rows = std::max(most_rows, std::ranges::count(batch.chunks, true, &Chunk::wants_logits));
  most_live = std::max(most_live, inner->live_sequences());
  if (Status status = before_forward ? before_forward(batch) : Status{}; !status.ok())
    return status;

  Result<Logits> pooled = inner->forward(batch);
  if (!pooled.ok() || pooled->memory == Memory::device) return pooled;
  buffer.clear();
  for (const void* row : pooled->row_pointers) {
    const auto* first = static_cast<const float*>(row);
    buffer.insert(buffer.end(), first, first + vocabulary_size_);
    buffer.insert(buffer.end(), row_padding, NAN);
  }
  Logits logits{.data = buffer.data(),
                .rows = static_cast<std::int32_t>(pooled->row_pointers.size()),
                .row_stride = vocabulary_size_ + row_padding};
  if (after_forward) after_forward(batch, logits);
  return logits;
}

void WatchedModel::release(SequenceId sequence) {
  const auto found = released_.find(sequence);
  if (found == released_.end() || std::exchange(found->second, true)) misused_ = true;
  inner->release(sequence);
  ++releases;
}

bool WatchedModel::reserve(SequenceId sequence, std::int32_t length) {
  if (!inner->reserve(sequence, length)) return false;
  touch(sequence);
  return true;
}

Status WatchedModel::fork(SequenceId from, SequenceId to) {
  Status status = can_fork ? inner->fork(from, to) : Model::fork(from, to);
  if (status.ok()) touch(to);
  return status;
}

void WatchedModel::touch(SequenceId sequence) { misused_ = released_[sequence] || misused_; }

bool WatchedModel::released_each_once() const {
  return !misused_ && !released_.empty() && inner->live_sequences() == 0 &&
         std::ranges::all_of(released_, [](const auto& entry) { return entry.second; });
}

void Outcome::add(const Event& event) {
  if (finish != Finish::none) throw std::runtime_error("an event came after the final one");
  if (event.token) tokens.push_back(*event.token);
  text += event.text;
  finish = event.finish;
  status = event.status;
  hypotheses = event.hypotheses;
}

bool Outcome::same_as(const Outcome& other) const {
  return tokens == other.tokens && text == other.text && finish == other.finish &&
         status.code == other.status.code;
}

bool Outcome::is_start_of(const Outcome& other) const {
  return std::ranges::mismatch(tokens, other.tokens).in1 == tokens.end();
}

void receive_ends(Generator& generator, Outcomes& outcomes, std::size_t count) {
  std::vector<Event> events;
  for (std::size_t ended = 0; ended < count;) {
    generator.receive(events, patience);
    if (events.empty()) throw std::runtime_error("the generator is stuck");
    for (const Event& event : events) {
      outcomes[event.sequence].add(event);
      ended += event.finish == Finish::none ? 0 : 1;
    }
  }
}

void wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

Request varied_request(std::uint64_t number) {
  std::mt19937_64 random(number);
  const auto below = [&](int end) { return static_cast<std::int32_t>(random() % end); };
  Request request;
  Params& params = request.params;
  params.seed = number;
  params.max_tokens = 1 + below(40);
  params.temperature = below(4) * 0.4;
  if (below(2) == 0) params.top_k = 2 + below(30);
  if (below(2) == 0) params.top_p = 0.9;
  if (below(2) == 0) params.repetition_penalty = 1.05;
  if (below(3) == 0) params.frequency_penalty = 0.2;
  if (below(2) == 0) params.dry_multiplier = 1.5;
  if (below(3) == 0) params.stop = {"ba"};
  for (int i = below(2) * 30; i > 0; --i) params.stop_token_ids.push_back(below(small_vocabulary));
  request.prompt.resize(1 + below(number % 5 == 0 ? 200 : 8));
  for (Token& token : request.prompt) token = below(small_vocabulary);
  return request;
}

Request endless_request(std::uint64_t seed, std::int32_t prompt_length) {
  return {.params = {.seed = seed, .repetition_penalty = 1.05, .dry_multiplier = 1},
          .prompt = std::vector<Token>(prompt_length, static_cast<Token>(seed % 100))};
}

Request short_request(std::uint64_t seed, std::int32_t max_tokens, std::int32_t prompt_length) {
  Request request = endless_request(seed, prompt_length);
  request.params.max_tokens = max_tokens;
  return request;
}

Outcome run_alone(const Request& request, const SimulatedOptions& options) {
  const auto model = value_of(SimulatedModel::create(options));
  Sampler sampler = value_of(Sampler::create(value_of(Runtime::create({.workers = 0})),
                                             {model->vocabulary(), /*max_sequences=*/1}));
  const Row row{value_of(sampler.open(request)).sequence};
  std::vector<Token> input = request.prompt;
  input.insert(input.end(), request.output.begin(), request.output.end());
  Outcome outcome;
  std::vector<Event> events;
  for (std::int32_t position = 0; outcome.finish == Finish::none;) {
    const Chunk chunk{row.sequence, position, input, /*wants_logits=*/true};
    const Status status =
        sampler.sample({value_of(model->forward({{&chunk, 1}})), {&row, 1}}, events);
    if (!status.ok()) throw std::runtime_error(status.message);
    outcome.add(events.at(0));
    position += static_cast<std::int32_t>(input.size());
    input.assign(1, events[0].token.value_or(0));
  }
  return outcome;
}

std::vector<Outcome> run_together(Generator& generator, const std::vector<Request>& requests) {
  std::vector<SequenceId> sequences;
  for (const Request& request : requests) {
    const Admission admission = value_of(generator.submit(request));
    sequences.insert(sequences.end(), admission.sequences.begin(), admission.sequences.end());
  }
  Outcomes outcomes;
  receive_ends(generator, outcomes, sequences.size());
  std::vector<Outcome> ordered;
  ordered.reserve(sequences.size());
  for (const SequenceId sequence : sequences) ordered.push_back(outcomes.at(sequence));
  return ordered;
}

}  // namespace tombola::testing
