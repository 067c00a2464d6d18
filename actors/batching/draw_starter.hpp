#pragma once

#include <chrono>
#include <span>
#include <unordered_set>
#include <vector>

#include "actors/batching/batch_former.hpp"
#include "actors/batching/parked_rows.hpp"
#include "actors/batching/row_set.hpp"
#include "actors/step/step_loop.hpp"

namespace tombola::actors {

struct StarterOptions {
  std::int32_t max_rows = 0;
  bool has_workers = true;  ///< Without any, nothing is gained by going on without a row.
  bool overlap = false;     ///< Draw beside the next pass, as half-batches do.
};

/// Takes a pass's logits to the step loop, in such a way that a late plan delays no other row.
///
/// A late row is copied, in the memory that it is in, and drawn when its plan comes.
class DrawStarter {
 public:
  DrawStarter(StepLoop& steps, RequestTable& requests, StarterOptions options);

  void run_ahead_through(Token* device_tokens) { device_tokens_ = device_tokens; }

  void pass_begins() { device_busy_since_ = Clock::now(); }

  /// Keeps a pass's rows for `draw`, or says why the model's answer is no use.
  Status hold(const Logits& logits, std::span<const SequenceId> rows);
  bool holds_rows() const { return holds_rows_; }

  /// Whether a draw still reads the model's memory. `draw` must wait for it.
  bool borrows_logits() const { return !borrowing_.empty(); }

  /// Starts drawing the held rows, and replaces `events` with the results that are there at once.
  /// With room there for `max_rows`, it does not throw.
  void draw(std::vector<Event>& events);

  /// To be told of every event that the step loop's `receive` gives.
  void landed(SequenceId sequence);

 private:
  using Clock = std::chrono::steady_clock;

  void await_plans(Clock::time_point deadline, Clock::duration patience_per_row);
  void draw_on_host(std::vector<Event>& events);
  void draw_on_device(std::vector<Event>& events);
  void park_late_rows(std::vector<Event>& events);
  void sample(const RowSet& set, std::vector<Event>& events);
  void post(const RowSet& set, Token* device_tokens, std::vector<Event>& events);
  template <class Test>
  void split_off(RowSet& aside, Test test);
  void split_off_late();

  StepLoop& steps_;
  RequestTable& requests_;
  StarterOptions options_;
  Token* device_tokens_ = nullptr;

  bool holds_rows_ = false;
  RowSet held_;
  RowSet late_rows_;
  RowSet beams_;
  std::vector<SequenceId> late_;
  std::unordered_set<SequenceId> borrowing_;
  ParkedRows parked_;

  Clock::time_point device_busy_since_;  ///< With the held rows' pass, as far as the host can tell.
  Clock::time_point last_device_draw_;
  Clock::duration device_period_{};  ///< Between two device draws.
};

}  // namespace tombola::actors
