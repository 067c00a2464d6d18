#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "tombola/generator.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::testing {

inline constexpr std::int32_t small_vocabulary = 301;

/// So few rows that the output repeats itself, which gives penalties and DRY something to do.
inline constexpr SimulatedOptions small_model{.vocabulary_size = small_vocabulary, .pool_rows = 4};

/// Throws in place of asserting, so that any thread may use it.
template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message);
  return *std::move(result);
}

/// The simulated model, made as unforgiving as a real one: its host rows are overwritten as early
/// as the contract allows. It keeps an account of what it was asked.
class WatchedModel : public Model {
 public:
  explicit WatchedModel(const SimulatedOptions& options = small_model);

  Result<Logits> forward(const Batch& batch) override;
  void release(SequenceId sequence) override;
  bool reserve(SequenceId sequence, std::int32_t length) override;
  Status fork(SequenceId from, SequenceId to) override;
  Token* device_tokens(std::int32_t count) override { return inner->device_tokens(count); }
  bool keeps_previous_logits() const override { return keeps_previous; }

  GeneratorOptions options() const { return {.vocabulary = inner->vocabulary()}; }

  /// Whether it saw a sequence, and each was released once and not touched again.
  bool released_each_once() const;

  std::unique_ptr<SimulatedModel> inner;
  bool keeps_previous = false;
  bool can_fork = true;
  std::function<Status(const Batch&)> before_forward;
  std::function<void(const Batch&, Logits&)> after_forward;

  std::atomic<std::int64_t> passes = 0;
  std::atomic<std::int64_t> releases = 0;
  std::int64_t tokens_fed = 0;
  std::int64_t tokens_fed_ahead = 0;
  std::int64_t most_tokens = 0;  ///< In a pass.
  std::int64_t most_rows = 0;
  std::int32_t most_live = 0;

 private:
  void touch(SequenceId sequence);

  std::int32_t vocabulary_size_;
  std::array<std::vector<float>, 2> buffers_;
  std::map<SequenceId, bool> released_;
  bool misused_ = false;
};

/// All that the host heard of one sequence.
struct Outcome {
  std::vector<Token> tokens;
  std::string text;
  Finish finish = Finish::none;
  Status status;
  std::vector<Hypothesis> hypotheses;

  /// Throws if the sequence has already ended.
  void add(const Event& event);
  bool same_as(const Outcome& other) const;
  bool is_start_of(const Outcome& other) const;
};

using Outcomes = std::map<SequenceId, Outcome>;

/// Receives until `count` more sequences have ended. Throws if a minute passes without an event.
void receive_ends(Generator& generator, Outcomes& outcomes, std::size_t count);

/// Throws if it takes a minute.
void wait_until(const std::function<bool()>& condition);

/// Different settings, lengths and stops for each number.
Request varied_request(std::uint64_t number);

/// A request that goes on until it is stopped.
Request endless_request(std::uint64_t seed, std::int32_t prompt_length = 3);

/// The same, with `max_tokens`.
Request short_request(std::uint64_t seed, std::int32_t max_tokens, std::int32_t prompt_length = 3);

/// What a request with one sample gives in a plain loop of its own, with no threads.
Outcome run_alone(const Request& request, const SimulatedOptions& options = small_model);

/// Submits the requests at once, and returns the outcomes of their sequences in order.
std::vector<Outcome> run_together(Generator& generator, const std::vector<Request>& requests);

/// Allows every token, and calls a function before each plan.
class HookProcessor final : public Processor {
 public:
  explicit HookProcessor(std::function<void()> hook) : hook_(std::move(hook)) {}
  void accept(Token /*token*/) override {}
  void fill_mask(std::span<std::int32_t> /*mask*/) override { hook_(); }

 private:
  std::function<void()> hook_;
};

}  // namespace tombola::testing
