#include "kernels/history/history.hpp"

#include <algorithm>

#include "protocol/dialect_rules.hpp"
#include "protocol/effects.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {
namespace {

EditRule rule_of(const Params& params) {
  EditRule rule{.only_allowed = params.allowed_token_ids.has_value()};
  if (uses_penalties(params)) {
    if (!penalises_beam_scores(params)) rule.repetition = narrowed(params.repetition_penalty);
    rule.frequency = narrowed(params.frequency_penalty);
    rule.presence = narrowed(params.presence_penalty);
  }
  // With a frequency of 0 or more, the smallest count penalty is that of a token seen once.
  rule.may_raise =
      rule.repetition < 1 || rule.frequency < 0 || rule.frequency + rule.presence < 0 ||
      std::ranges::any_of(params.logit_bias, [](const TokenBias& entry) { return entry.bias > 0; });
  return rule;
}

}  // namespace

History::History(std::shared_ptr<const Lexicon> lexicon, std::shared_ptr<const Params> params,
                 Tokens prompt, std::span<const Token> output, WorkMeter* meter)
    : lexicon_(std::move(lexicon)),
      params_(std::move(params)),
      stops_(std::make_shared<const Stops>(lexicon_->vocabulary(), *params_)),
      tokens_(std::move(prompt)),
      text_(params_->host_decides_end ? std::span<const std::string>() : params_->stop,
            params_->include_stop_str_in_output, rules_of(*params_).first_stop_string_to_end),
      edits_{EditTable(lexicon_->vocabulary().size), {}},
      rule_(rule_of(*params_)) {
  WorkMeter unread;
  WorkMeter& work = meter != nullptr ? *meter : unread;
  lay_fixed_edits();
  if (Planner::wanted(*params_)) {
    planner_.emplace(lexicon_->vocabulary(), *params_, tokens_, edits_, work);
  }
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
  plan(work);
}

void History::lay_fixed_edits() {
  const DialectRules& rules = rules_of(*params_);
  const Vocabulary& vocabulary = lexicon_->vocabulary();
  // DRY's penalty is the one edit that follows the penalties, so its field can carry a late bias.
  const bool bias_is_late = rules.bias_follows_penalties && !uses_dry(*params_);
  for (const TokenBias& entry : params_->logit_bias) {
    if (entry.token < 0 || entry.token >= vocabulary.size) continue;  // As llama-server does.
    if (entry.bias == -infinity) {
      edits_.mark(entry.token, Edit::banned);
    } else if (bias_is_late) {
      edits_.update(entry.token, [&](Edit& edit) { edit.dry = saturated(edit.dry - entry.bias); });
    } else {
      edits_.update(entry.token,
                    [&](Edit& edit) { edit.bias = saturated(edit.bias + entry.bias); });
    }
  }
  if (params_->ignore_eos && rules.ignore_eos_bans_end_tokens) {
    for (const Token token : vocabulary.end_tokens) edits_.mark(token, Edit::banned);
  }
  for (const auto& word : params_->bad_words_ids) {
    if (word.size() > 1) continue;
    if (rules.stop_token_is_no_bad_word && stops_->is_stop_token(word.front())) continue;
    edits_.mark(word.front(), Edit::banned);
  }
  if (const auto& allowed = params_->allowed_token_ids) {
    for (const Token token : *allowed) edits_.mark(token, Edit::allowed);
  }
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
  // A byte per history token, and enough that ordinary text never overflows it in one step.
  edits_.log.set_limit(256 + static_cast<std::size_t>(tokens_.size()) / 4);
  if (planner_) planner_->plan(tokens_, edits_, work);
  if (holds_stops_ != should_hold_stops()) hold_stops(!holds_stops_);
  if (planned_forced_ != next_forced_) plan_forced_token();
}

void History::hold_stops(bool hold) {
  holds_stops_ = hold;
  for (const auto tokens : {stops_->held_tokens(), std::span(params_->hold_back_token_ids)}) {
    for (const Token token : tokens) {
      if (hold) {
        edits_.mark(token, Edit::held_back);
      } else {
        edits_.unmark(token, Edit::held_back);
      }
    }
  }
}

void History::plan_forced_token() {
  if (planned_forced_) edits_.unmark(*planned_forced_, Edit::forced);
  if (next_forced_) edits_.mark(*next_forced_, Edit::forced);
  planned_forced_ = next_forced_;
}

TOMBOLA_STEP_PATH std::int64_t History::plan_cost_ns() const {
  constexpr std::int64_t stop_token_ns = 40;
  const std::int64_t stops =
      holds_stops_ == should_hold_stops()
          ? 0
          : std::ssize(stops_->held_tokens()) + std::ssize(params_->hold_back_token_ids);
  const std::int64_t forced = planned_forced_ == next_forced_ ? 0 : 2;
  return stop_token_ns * (stops + forced) + (planner_ ? planner_->cost_ns(tokens_) : 0);
}

bool History::take_changes(std::vector<EditChange>& changes) {
  return edits_.log.take(edits_.table, changes);
}

void History::mark_changed(std::span<const EditChange> changes) {
  for (const EditChange& change : changes) edits_.log.note(change.token);
}

void History::forget_device_copy() { edits_.log.forget_copy(); }

std::size_t History::memory_bytes() const {
  return sizeof(History) + stops_->memory_bytes() + tokens_.memory_bytes() + text_.memory_bytes() +
         edits_.table.memory_bytes() + edits_.log.memory_bytes() +
         (controls_ ? controls_->memory_bytes() : 0) + (planner_ ? planner_->memory_bytes() : 0);
}

}  // namespace tombola::kernels
