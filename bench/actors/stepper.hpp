#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "bench/suite.hpp"
#include "bench/workloads.hpp"
#include "tombola/sampler.hpp"

namespace tombola::bench {

/// Counts round a pool of `confident` rows that no cache holds.
const float* pooled_row(std::int64_t number);

/// Takes steps of one case through the pool, and keeps the tokens.
class Stepper {
 public:
  using Draw = std::function<void(const Step&, std::vector<Event>&)>;

  Stepper(std::vector<Row> rows, Draw draw) : rows_(std::move(rows)), draw_(std::move(draw)) {}

  /// `loop` is a `Sampler` or a `StepLoop`.
  template <class Loop>
  static Stepper through(const std::shared_ptr<Loop>& loop, std::string_view case_name,
                         std::int32_t batch) {
    std::vector<Row> rows(batch);
    for (std::int32_t row = 0; row < batch; ++row) {
      const Request request = case_request(case_name, standard_vocabulary, row);
      rows[row] = {value_of(loop->open(request)).sequence, row};
    }
    return {std::move(rows), [loop](const Step& step, std::vector<Event>& events) {
              if (const Status status = loop->sample(step, events); !status.ok()) require(status);
            }};
  }

  static Stepper through(const Runtime& runtime, std::string_view case_name, std::int32_t batch);

  /// Returns the wall time of the draw, in µs.
  double step();

  /// Gets half of the pool ahead of `other`, so that neither warms a row for the other, and checks
  /// that they agree so far.
  void lead(Stepper& other);
  void require_same_tokens(const Stepper& other) const;

  const std::vector<Token>& tokens() const { return tokens_; }

 private:
  std::vector<Row> rows_;
  Draw draw_;
  std::vector<const void*> logits_;
  std::vector<Event> events_;
  std::vector<Token> tokens_;
};

}  // namespace tombola::bench
