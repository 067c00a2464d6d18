#include "bench/actors/stepper.hpp"

#include <algorithm>

#include "bench/timing.hpp"

namespace tombola::bench {
namespace {

constexpr std::int32_t pool_rows = 256;

}  // namespace

const float* pooled_row(std::int64_t number) {
  static const std::vector<float> pool = make_rows({}, pool_rows);
  return pool.data() + number % pool_rows * standard_vocabulary;
}

Stepper Stepper::through(const Runtime& runtime, std::string_view case_name, std::int32_t batch) {
  const SamplerOptions options{{.size = standard_vocabulary}, batch};
  return through(std::make_shared<Sampler>(value_of(Sampler::create(runtime, options))), case_name,
                 batch);
}

double Stepper::step() {
  logits_.clear();
  for (const Row& row : rows_) logits_.push_back(pooled_row(std::ssize(tokens_) + row.index));
  const Step step{{.row_pointers = logits_}, rows_};
  const double time_us = wall_time_us([&] { draw_(step, events_); });
  for (const Event& event : events_) {
    require(event.status);
    tokens_.push_back(event.token.value());
  }
  return time_us;
}

void Stepper::lead(Stepper& other) {
  other.step();
  while (tokens_.size() < pool_rows / 2) step();
  require_same_tokens(other);
}

void Stepper::require_same_tokens(const Stepper& other) const {
  const auto [ours, theirs] = std::ranges::mismatch(tokens_, other.tokens_);
  require(ours == tokens_.end() || theirs == other.tokens_.end(), "the tokens differ");
}

}  // namespace tombola::bench
