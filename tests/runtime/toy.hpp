#pragma once

// A toy model, mixed requests, and a host that decodes them in many ways.

#include <functional>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "actors/step/step_loop.hpp"
#include "tests/runtime/manual_executor.hpp"
#include "tombola/sampler.hpp"

namespace tombola::testing {

using Tokens = std::vector<Token>;

/// Its logits follow from the last two tokens, and are exact in every dtype. It favours a few
/// tokens, so its text repeats enough for the penalties and DRY to matter.
class Toy {
 public:
  explicit Toy(std::int32_t size = 3001);

  std::int32_t size() const { return vocabulary_.size; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  const std::vector<float>& logits(std::span<const Token> history) const;

 private:
  Vocabulary vocabulary_;
  std::vector<std::vector<float>> rows_;
};

/// Every kind of sampler in turn, each with its own seed and prompt.
std::vector<Request> mixed_requests(std::size_t count, std::int32_t max_tokens);

enum class Layout : std::uint8_t { packed, padded, pointers };

struct DecodeOptions {
  bool posted = false;
  std::uint64_t shuffle_seed = 0;  ///< If not 0, each step lists some rows, in a random order.
  DType dtype = DType::f32;
  Layout layout = Layout::packed;
  Memory memory = Memory::host;
  /// If set, steps carry drafts taken from these outputs, some of them spoilt.
  const std::vector<Tokens>* drafts = nullptr;
};

/// Decodes the requests together until each ends, and closes them. A failure throws.
template <class Loop>
std::vector<Tokens> decode(Loop& loop, const Toy& toy, const std::vector<Request>& requests,
                           const DecodeOptions& options = {});

/// Each request by itself, with no threads.
std::vector<Tokens> decode_alone(const Toy& toy, const std::vector<Request>& requests);

Sampler make_sampler(const Vocabulary& vocabulary, std::int32_t workers,
                     std::int32_t max_sequences = 256, Isa isa = Isa::automatic);

/// Throws if the status is a failure.
void must(const Status& status);

template <class T>
T must(Result<T> result) {
  must(result.status());
  return *std::move(result);
}

template <class Loop>
SequenceId open(Loop& loop, Request request) {
  return must(loop.open(std::move(request))).sequence;
}

/// Opens the request that many times. Every row reads the first row of logits.
template <class Loop>
std::vector<Row> open_rows(Loop& loop, std::size_t count, const Request& request) {
  std::vector<Row> rows(count);
  for (Row& row : rows) row.sequence = open(loop, request);
  return rows;
}

/// A view of `values` as rows of equal length.
inline Logits logits_of(const std::vector<float>& values, std::int32_t rows = 1,
                        Memory memory = Memory::host) {
  return {.data = values.data(), .rows = rows, .memory = memory};
}

/// Samples a step of one row, and returns its last event.
template <class Loop>
Event draw(Loop& loop, Row row, const std::vector<float>& logits, Step step = {}) {
  step.logits =
      logits_of(logits, static_cast<std::int32_t>(row.draft.size()) + 1, step.logits.memory);
  step.rows = {&row, 1};
  std::vector<Event> events;
  must(loop.sample(step, events));
  return events.at(events.size() - 1);
}

/// Receives until this many rows are over. Throws if that takes half a minute.
template <class Loop>
std::vector<Event> receive_rows(Loop& loop, std::size_t rows);

/// Whether the descriptor becomes readable within the time.
bool readable(int descriptor, int timeout_ms);

/// After a token below `period`, allows only higher ones.
class Ascending : public Processor {
 public:
  explicit Ascending(Token period) : period_(period) {}

  void accept(Token token) override { accepted_.push_back(token); }
  void fill_mask(std::span<std::int32_t> mask) override;
  std::unique_ptr<Processor> fork() const override { return std::make_unique<Ascending>(*this); }
  bool can_roll_back() const override { return true; }
  void roll_back(std::int32_t count) override { accepted_.resize(accepted_.size() - count); }

 private:
  Token period_;
  Tokens accepted_;
};

}  // namespace tombola::testing
