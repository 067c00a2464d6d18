#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/history/controls.hpp"
#include "kernels/history/edit_table.hpp"
#include "kernels/history/edits.hpp"
#include "kernels/history/lexicon.hpp"
#include "kernels/history/planner.hpp"
#include "kernels/history/stops.hpp"
#include "kernels/history/text_stream.hpp"
#include "kernels/history/tokens.hpp"
#include "tombola/event.hpp"
#include "tombola/params.hpp"

namespace tombola::kernels {

/// A sequence's tokens and all that follows from them alone: its edits, its text and its end.
/// One thread uses it at a time. A copy is a fork, and shares what was built from the prompt.
class History {
 public:
  struct Appended {
    Finish finish = Finish::none;
    std::string text;  ///< See `Event::text`.
  };

  /// Reads the prompt and plans the first pick, which is the slow part of admission. The
  /// parameters and the tokens have been validated. If `output` already ends the sequence,
  /// `finish` says so.
  History(const std::shared_ptr<const Lexicon>& lexicon, std::shared_ptr<const Params> params,
          std::vector<Token> prompt, std::span<const Token> output, WorkMeter* meter = nullptr)
      : History(lexicon, std::move(params), Tokens(std::move(prompt), lexicon->vocabulary().size),
                output, meter) {}
  /// Without `plans` it is quick, and the first call of `plan` reads the prompt. A sequence that
  /// stays on a device never needs that.
  History(std::shared_ptr<const Lexicon> lexicon, std::shared_ptr<const Params> params,
          Tokens prompt, std::span<const Token> output, WorkMeter* meter, bool plans = true);

  const Vocabulary& vocabulary() const { return lexicon_->vocabulary(); }
  const Params& params() const { return *params_; }
  const Stops& stops() const { return *stops_; }
  const Tokens& tokens() const { return tokens_; }
  /// Null unless the request follows thoughts.
  const Thought* thought() const { return controls_ ? controls_->thought() : nullptr; }

  std::span<const Token> prompt() const { return tokens_.prompt(); }
  std::span<const Token> output() const { return tokens_.output(); }
  std::int32_t size() const { return tokens_.size(); }
  Finish finish() const { return finish_; }
  StopReason stop_reason() const;
  std::span<const Token> stop_tokens() const { return stops_->tokens(); }

  /// The token that the next pick must be, to end a thought. `plan` turns it into edits.
  std::optional<Token> forced_token() const { return next_forced_; }

  /// Commits a token and checks the stops. It is quick, and leaves the edits to `plan`.
  Appended append(Token token);

  /// Asks for the memory that `append` reads, so that a draw can hide the cache misses.
  [[gnu::always_inline]] void prefetch_for_append() const {
    __builtin_prefetch(stops_.get());
    __builtin_prefetch(&params_->max_tokens);
    __builtin_prefetch(&params_->host_decides_end);
    __builtin_prefetch(&lexicon_->vocabulary().text);
    __builtin_prefetch(output().data() + output().size());
  }

  /// Takes back output tokens, leaving no trace of them once `plan` has run.
  void roll_back(std::int32_t count);

  /// Brings the edits up to date with the tokens.
  void plan(WorkMeter& work);
  void plan() {
    WorkMeter work;
    plan(work);
  }

  /// An estimate of what `plan` would take now; 0 if the edits are up to date.
  std::int64_t plan_cost_ns() const;

  const EditTable& edits() const { return edits_.table; }
  EditRule rule() const { return planned_forced_ ? EditRule::forcing() : rule_; }

  /// This object and what it has allocated, counting in full what it shares with its forks.
  std::size_t memory_bytes() const;

 private:
  void make_planner(WorkMeter& work);
  void restart_text();
  void push(Token token);
  Finish ending(bool is_stop_token);
  void plan_forced_token();
  bool should_hold_stops() const { return tokens_.output_size() < params_->min_tokens; }

  std::shared_ptr<const Lexicon> lexicon_;
  std::shared_ptr<const Params> params_;
  std::shared_ptr<const Stops> stops_;
  Tokens tokens_;
  TextStream text_;
  Edits edits_;
  EditRule rule_;
  std::optional<Planner> planner_;
  bool lacks_planner_ = false;  ///< The request needs one, and nothing has been planned yet.
  bool holds_stops_ = false;
  Finish finish_ = Finish::none;
  std::optional<Token> next_forced_;
  std::optional<Token> planned_forced_;       ///< The token that has the `forced` mark.
  const std::string* stop_string_ = nullptr;  ///< The one that ended the sequence, if one did.
  std::optional<Controls> controls_;
};

}  // namespace tombola::kernels
