#include "kernels/history/fixed_edits.hpp"

#include <algorithm>

#include "protocol/effects.hpp"

namespace tombola::kernels {

bool bias_is_late(const Params& params) {
  return rules_of(params).bias_follows_penalties && !uses_dry(params);
}

Edits fixed_edits(const Vocabulary& vocabulary, const Params& params, const Stops& stops) {
  const DialectRules& rules = rules_of(params);
  const bool late = bias_is_late(params);
  Edits edits{EditTable(vocabulary.size)};
  for (const TokenBias& entry : params.logit_bias) {
    if (entry.token < 0 || entry.token >= vocabulary.size) continue;  // As llama-server does.
    if (entry.bias == -infinity) {
      edits.mark(entry.token, Edit::banned);
    } else if (late) {
      edits.update(entry.token, [&](Edit& edit) { edit.dry = saturated(edit.dry - entry.bias); });
    } else {
      edits.update(entry.token, [&](Edit& edit) { edit.bias = saturated(edit.bias + entry.bias); });
    }
  }
  if (params.ignore_eos && rules.ignore_eos_bans_end_tokens) {
    for (const Token token : vocabulary.end_tokens) edits.mark(token, Edit::banned);
  }
  for (const auto& word : params.bad_words_ids) {
    if (word.size() > 1) continue;
    if (rules.stop_token_is_no_bad_word && stops.is_stop_token(word.front())) continue;
    edits.mark(word.front(), Edit::banned);
  }
  if (const auto& allowed = params.allowed_token_ids) {
    for (const Token token : *allowed) edits.mark(token, Edit::allowed);
  }
  return edits;
}

void hold_back_stops(const Params& params, const Stops& stops, bool hold, Edits& edits) {
  for (const auto tokens : {stops.held_tokens(), std::span(params.hold_back_token_ids)}) {
    for (const Token token : tokens) {
      if (hold) {
        edits.mark(token, Edit::held_back);
      } else {
        edits.unmark(token, Edit::held_back);
      }
    }
  }
}

EditRule edit_rule_of(const Params& params) {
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

}  // namespace tombola::kernels
