#include "kernels/history/history.hpp"

#include <algorithm>

#include "kernels/history/fixed_edits.hpp"
#include "protocol/dialect_rules.hpp"
#include "protocol/effects.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {

History::History(std::shared_ptr<const Lexicon> lexicon, std::shared_ptr<const Params> params,
                 Tokens prompt, std::span<const Token> output, WorkMeter* meter, bool plans)
    : lexicon_(std::move(lexicon)),
      params_(std::move(params)),
      stops_(std::make_shared<const Stops>(lexicon_->vocabulary(), *params_)),
      tokens_(std::move(prompt)),
      text_(params_->host_decides_end ? std::span<const std::string>() : params_->stop,
            params_->include_stop_str_in_output, rules_of(*params_).first_stop_string_to_end),
      edits_(fixed_edits(lexicon_->vocabulary(), *params_, *stops_)),
      rule_(edit_rule_of(*params_)),
      lacks_planner_(Planner::wanted(*params_)) {
  WorkMeter unread;
  WorkMeter& work = meter != nullptr ? *meter : unread;
  if (Controls::wanted(*params_)) {
    next_forced_ = controls_.emplace(*params_, tokens_, work).forced_token(tokens_);
  }
  if (!output.empty()) {
    work.for_range(0, static_cast<std::int32_t>(output.size()) - 1,
                   [&](std::int32_t position) { push(output[position]); });
    restart_text();
    append(output.back());
  } else if (tokens_.size() >= limits::max_history ||
             (params_->max_tokens == 0 && !params_->host_decides_end)) {
    finish_ = Finish::length;
  }
  if (plans) plan(work);
}

TOMBOLA_STEP_PATH void History::push(Token token) {
  tokens_.push(token);
  if (!controls_) return;
  controls_->add(tokens_);
  next_forced_ = controls_->forced_token(tokens_);
}

/// How the last token ends the sequence, if it does, leaving aside stop strings.
TOMBOLA_STEP_PATH Finish History::ending(bool is_stop_token) {
  const bool is_full = tokens_.size() >= limits::max_history;
  if (params_->host_decides_end) return is_full ? Finish::length : Finish::none;
  if (is_stop_token || stops_->sequence_ending(output()) != nullptr) return Finish::stop;
  if (is_full || tokens_.output_size() >= params_->max_tokens.value_or(limits::max_history)) {
    return Finish::length;
  }
  const bool loops = controls_ && !should_hold_stops() && controls_->ends_in_loop(tokens_);
  return loops ? Finish::repetition : Finish::none;
}

TOMBOLA_STEP_PATH History::Appended History::append(Token token) {
  push(token);
  const bool is_stop_token = !params_->host_decides_end && stops_->is_stop_token(token);
  Appended appended{.finish = ending(is_stop_token)};
  if (const auto& text = lexicon_->vocabulary().text; !text.empty()) {
    const bool may_stop = tokens_.output_size() > stops_->tokens_before_strings();
    const bool is_hidden = is_stop_token && !(params_->include_stop_str_in_output &&
                                              rules_of(*params_).shows_stop_token_with_strings);
    TextStream::Piece piece = text_.push(is_hidden ? std::string_view() : text[token],
                                         appended.finish != Finish::none, may_stop);
    appended.text = std::move(piece.text);
    stop_string_ = piece.stop;
    if (piece.stop != nullptr) appended.finish = Finish::stop;
  }
  finish_ = appended.finish;
  return appended;
}

StopReason History::stop_reason() const {
  if (finish_ != Finish::stop) return {};
  if (stop_string_ != nullptr) return *stop_string_;
  if (stops_->is_stop_token(output().back())) return output().back();
  return *stops_->sequence_ending(output());
}

void History::roll_back(std::int32_t count) {
  count = std::min(count, tokens_.output_size());
  if (count <= 0) return;
  if (planner_) planner_->roll_back(tokens_, tokens_.size() - count, edits_);
  tokens_.pop(count);
  if (controls_) {
    controls_->truncate(tokens_);
    next_forced_ = controls_->forced_token(tokens_);
  }
  restart_text();
  finish_ = Finish::none;
}

void History::restart_text() {
  const Vocabulary& vocabulary = lexicon_->vocabulary();
  if (vocabulary.text.empty()) return;
  text_.restart(
      tokens_.text_tail(vocabulary, tokens_.prompt_size(), tokens_.size(), text_.context_bytes()));
}

TOMBOLA_STEP_PATH void History::plan(WorkMeter& work) {
  if (lacks_planner_) [[unlikely]]
    make_planner(work);
  if (planner_) planner_->plan(tokens_, edits_, work);
  if (holds_stops_ != should_hold_stops()) {
    holds_stops_ = !holds_stops_;
    hold_back_stops(*params_, *stops_, holds_stops_, edits_);
  }
  if (planned_forced_ != next_forced_) plan_forced_token();
}

void History::make_planner(WorkMeter& work) {
  planner_.emplace(lexicon_->vocabulary(), *params_, tokens_, edits_, work);
  lacks_planner_ = false;
}

void History::plan_forced_token() {
  if (planned_forced_) edits_.unmark(*planned_forced_, Edit::forced);
  if (next_forced_) edits_.mark(*next_forced_, Edit::forced);
  planned_forced_ = next_forced_;
}

TOMBOLA_STEP_PATH std::int64_t History::plan_cost_ns() const {
  constexpr std::int64_t stop_token_ns = 40;
  constexpr std::int64_t unread_token_ns = 20;
  if (lacks_planner_) return unread_token_ns * (tokens_.size() + 1);
  const std::int64_t stops =
      holds_stops_ == should_hold_stops()
          ? 0
          : std::ssize(stops_->held_tokens()) + std::ssize(params_->hold_back_token_ids);
  const std::int64_t forced = planned_forced_ == next_forced_ ? 0 : 2;
  return stop_token_ns * (stops + forced) + (planner_ ? planner_->cost_ns(tokens_) : 0);
}

std::size_t History::memory_bytes() const {
  return sizeof(History) + stops_->memory_bytes() + tokens_.memory_bytes() + text_.memory_bytes() +
         edits_.table.memory_bytes() + (controls_ ? controls_->memory_bytes() : 0) +
         (planner_ ? planner_->memory_bytes() : 0);
}

}  // namespace tombola::kernels
