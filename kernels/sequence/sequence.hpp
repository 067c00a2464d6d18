#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/history/history.hpp"
#include "kernels/sequence/constraint.hpp"
#include "kernels/sequence/snapshot.hpp"
#include "kernels/stages/draw_input.hpp"
#include "tombola/event.hpp"

namespace tombola::kernels {

/// What a device's slot holds of a sequence, so that only the difference has to be sent.
struct DeviceCopy {
  std::uint64_t load = 0;    ///< Numbers the upload that made the copy. 0 if there is none.
  std::int32_t size = 0;     ///< How many tokens of the history the copy has right.
  bool rolled_back = false;  ///< Since the copy was made, so that it may hold more than those.
};

/// Who works out a sequence's edits.
enum class PlanOn : std::uint8_t { host, device };

/// All the mutable state of one sequence. One thread has it at a time. After an exception from a
/// function that changes it, it is fit only for `fail`.
class Sequence {
 public:
  /// Holds nothing, and is not live.
  Sequence() = default;

  /// Reads the prompt and plans the first pick. The request has been validated. If another thread
  /// sets `cancelled` meanwhile, it throws a `Failure` with `Code::cancelled`. `shared_tokens`,
  /// if given, holds the prompt in place of the request, followed by the output. For
  /// `PlanOn::device` it leaves the prompt unread, and is quick.
  Sequence(std::shared_ptr<const Lexicon> lexicon, Request request, std::uint64_t seed,
           const Progress& progress, const std::atomic<bool>* cancelled = nullptr,
           std::shared_ptr<const std::vector<Token>> shared_tokens = nullptr,
           PlanOn plan_on = PlanOn::host);

  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence() = default;

  /// It must not have failed.
  Sequence fork(std::int32_t sample) const;

  /// All but its vocabulary. It must not have failed.
  Snapshot snapshot() const;

  std::uint64_t seed() const { return seed_; }
  std::int32_t sample() const { return sample_; }
  const Steering& steering() const { return steering_; }

  /// Whether it can take another token.
  bool live() const { return history_ && failure_.ok() && history_->finish() == Finish::none; }
  const Status& failure() const { return failure_; }
  void fail(Status failure) noexcept { failure_ = std::move(failure); }

  Status why_not_live() const noexcept;

  /// The answer to a row when it is not live.
  Event refusal() noexcept;

  bool planned() const;
  std::int64_t plan_cost_ns() const {
    return live() && plan_on_ == PlanOn::host ? history_->plan_cost_ns() : 0;
  }
  void plan();

  /// While a device works out the edits, `plan` only asks the processor for its masks.
  void set_plan_on(PlanOn place) { plan_on_ = place; }
  DeviceCopy& device_copy() { return device_copy_; }

  /// Takes in the tokens that a device has drawn and committed by itself.
  void catch_up(std::span<const Token> tokens, const Steering& steering);

  /// See `Constraint::foresee`.
  void foresee(std::span<const Token> draft) {
    if (constraint_) constraint_->foresee(draft);
  }

  const Params& params() const { return *params_; }
  const Program& program() const { return program_; }
  DrawInput draw_input(bool proposal, std::uint32_t attempt) const;
  History& history() { return *history_; }
  const History& history() const { return *history_; }

  /// Null without a host's processor.
  const Constraint* constraint() const { return constraint_ ? &*constraint_ : nullptr; }

  /// Remembers a draw, whose steering applies if its token is the next to be committed.
  void note_draw(const DrawResult& result) { drawn_ = {result.token, result.steering}; }

  /// Fills in the event's token and all that follows from committing it.
  void commit(Token token, Event& event);

  /// Nothing changes unless it succeeds. It also undoes a failure that came from the logits.
  Status roll_back(std::int32_t count);

  /// An upper bound on the memory that it holds, for `limits::max_state_bytes`, in constant time.
  /// It grows with each new token, and a roll-back does not lower it, as no memory is given back.
  std::int64_t state_bytes() const noexcept;

  /// Whether freeing it could take long.
  bool heavy() const;

 private:
  struct Drawn {
    Token token = 0;
    Steering steering;
  };

  void note_length();

  std::shared_ptr<const Params> params_;
  std::optional<History> history_;
  std::optional<Constraint> constraint_;
  Program program_;
  std::int64_t fixed_bytes_ = 0;  ///< The part of `state_bytes` that no token changes.
  std::int32_t longest_history_ = 0;
  std::uint64_t seed_ = 0;
  std::int32_t sample_ = 0;
  Steering steering_;
  /// What the moving part of `steering_` was before each commit, for the samplers that have any.
  std::vector<float> earlier_steering_;
  std::optional<Drawn> drawn_;
  Status failure_;
  bool end_reported_ = false;
  PlanOn plan_on_ = PlanOn::host;
  DeviceCopy device_copy_;  ///< A fork has none.
};

}  // namespace tombola::kernels
