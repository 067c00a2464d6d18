// A sequence moves to another sampler, which could be on another machine, and goes on alike.

#include <iostream>
#include <tombola/sampler.hpp>
#include <vector>

#include "must.hpp"

using namespace tombola;

constexpr std::int32_t vocabulary_size = 100;

std::vector<Token> draw(Sampler& sampler, SequenceId sequence) {
  const std::vector<float> logits(vocabulary_size);
  const Row row{.sequence = sequence};
  std::vector<Event> events;
  std::vector<Token> tokens(20);
  for (Token& token : tokens) {
    must(sampler.sample({.logits = {.data = logits.data(), .rows = 1}, .rows = {&row, 1}}, events));
    token = events.front().token.value();
  }
  return tokens;
}

void run() {
  const Runtime runtime = must(Runtime::create());
  Sampler prefill = must(Sampler::create(runtime, {.vocabulary = {.size = vocabulary_size}}));
  Sampler decode = must(Sampler::create(runtime, {.vocabulary = {.size = vocabulary_size}}));
  const SequenceId sequence = must(prefill.open({.params = {.presence_penalty = 2}})).sequence;
  draw(prefill, sequence);

  Result<std::vector<std::byte>> bytes = prefill.snapshot(sequence);  // The sequence stays open.
  Result<Admission> moved = decode.restore(*bytes);                   // It gets a new id.

  const bool alike = draw(decode, must(moved).sequence) == draw(prefill, sequence);
  std::cout << (alike ? "the same tokens\n" : "failed: other tokens\n");
}

int main() { return exit_status_of(run); }
