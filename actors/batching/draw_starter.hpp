#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "actors/batching/row_copies.hpp"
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
  DrawStarter(StepLoop& steps, StarterOptions options);

  void run_ahead_through(Token* device_tokens) { device_tokens_ = device_tokens; }

  void pass_begins() { device_busy_since_ = Clock::now(); }

  /// Keeps a pass's rows for `start`, or says why the model's answer is no use.
  Status hold(const Logits& logits, std::span<const SequenceId> rows);
  /// A pass that failed has still used up the model's spare logits. So the next one must wait for
  /// the draw in flight, as it does after any pass.
  void hold_nothing() noexcept {
    held_.reset({});
    holds_rows_ = true;
  }
  bool holds_rows() const { return holds_rows_; }

  /// Whether the held rows can be drawn now: no earlier draw is in flight, and each plan is ready
  /// or has been waited for long enough. It does not wait itself.
  bool can_start();
  bool awaits_plans() const { return holds_rows_ && rows_in_flight_ == 0; }

  /// Starts drawing the held rows, and replaces `events` with the errors of those that it cannot
  /// start. With room there for `max_rows`, it does not throw.
  void start(std::vector<Event>& events);

  /// Whether a draw is reading logits that the next pass would overwrite.
  bool holds_up_the_model() const { return rows_in_flight_ > 0 && !beside_next_pass_; }

  /// To be told of every event that the step loop's `receive` gives.
  void note_event(SequenceId sequence);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point deadline_for_plans();
  void post_copies_of_late_rows(std::vector<Event>& events);
  void post(const RowSet& set, Token* device_tokens, std::vector<Event>& events);
  template <class Test>
  void split_off(RowSet& aside, Test test);
  void split_off_late();

  StepLoop& steps_;
  StarterOptions options_;
  Token* device_tokens_ = nullptr;

  bool holds_rows_ = false;
  RowSet held_;
  RowSet late_rows_;
  RowSet beams_;
  std::vector<SequenceId> late_;
  std::optional<Clock::time_point> plans_deadline_;
  /// The sequences of the latest draw, in order of their ids, and how many have no event yet.
  std::vector<SequenceId> drawing_;
  std::size_t rows_in_flight_ = 0;
  bool beside_next_pass_ = false;
  RowCopies copies_;

  Clock::time_point device_busy_since_;  ///< With the held rows' pass, as far as the host can tell.
  Clock::time_point last_device_draw_;
  Clock::duration device_period_{};  ///< Between two device draws.
};

}  // namespace tombola::actors
