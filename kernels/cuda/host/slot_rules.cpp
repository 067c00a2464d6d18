#include "kernels/cuda/host/slot_rules.hpp"

#include <algorithm>

#include "kernels/history/fixed_edits.hpp"
#include "protocol/effects.hpp"

namespace tombola::kernels::cuda {
namespace {

/// Appends a slot's lists, and gives their places in its words.
class ListWriter {
 public:
  explicit ListWriter(std::vector<std::uint32_t>& words) : words_(words), start_(words.size()) {}

  std::int32_t size() const { return static_cast<std::int32_t>(words_.size() - start_); }

  WordList tokens(std::span<const Token> list) {
    const WordList place{size(), static_cast<std::int32_t>(list.size())};
    words_.insert(words_.end(), list.begin(), list.end());
    return place;
  }

  /// Without repeats, so that no list is longer than the vocabulary.
  WordList ascending(std::span<const Token> list) {
    const std::int32_t first = size();
    std::ranges::unique_copy(list, std::back_inserter(words_));
    return {first, size() - first};
  }

  /// Leaves out those that are shorter than `shortest`.
  WordList phrases(const std::vector<std::vector<Token>>& list, std::size_t shortest) {
    std::vector<Token> starts;
    for (const std::vector<Token>& phrase : list) {
      if (phrase.size() >= shortest) starts.push_back(tokens(phrase).first);
    }
    if (starts.empty()) return {};
    starts.push_back(size());
    return {tokens(starts).first, static_cast<std::int32_t>(starts.size()) - 1};
  }

  Trie trie(const StringMatcher& matcher) {
    if (matcher.empty()) return {};
    const Trie place{size(), static_cast<std::int32_t>(matcher.context_bytes())};
    for (const StringMatcher::Node& node : matcher.nodes()) {
      words_.push_back(node.first_child);
      words_.push_back(static_cast<std::uint32_t>(node.fallback) << Trie::fallback_shift |
                       (node.ends_string ? Trie::ends_string : 0) | node.byte);
    }
    return place;
  }

 private:
  std::vector<std::uint32_t>& words_;
  std::size_t start_;
};

/// A number of tokens, in a range where adding a history's size cannot overflow.
std::int32_t bounded(std::int32_t tokens) {
  return tokens < 0 ? limits::max_history : std::min(tokens, limits::max_history);
}

void set_penalties(const Params& params, SlotRules& rules) {
  rules.counts = uses_penalties(params);
  const std::optional<std::int32_t> window = penalty_window(params);
  rules.count_from = window ? 0 : rules.prompt_size;
  rules.count_window = bounded(window.value_or(-1));
  rules.marks_prompt = rules.counts && !window && params.repetition_penalty != 1 &&
                       !rules_of(params).repetition_ignores_prompt;
}

void set_repeats(const History& history, ListWriter& lists, SlotRules& rules) {
  const Params& params = history.params();
  rules.match_reach = match_reach_of(params);
  rules.ngram_size = params.no_repeat_ngram_size;
  rules.bad_words = lists.phrases(params.bad_words_ids, 2);
  rules.bad_words_from = rules_of(params).bad_words_begin_in_prompt ? 0 : rules.prompt_size;
  if (!uses_dry(params)) return;
  rules.dry_window = bounded(params.dry_penalty_last_n);
  rules.dry_allowed_length = params.dry_allowed_length;
  rules.dry_multiplier = params.dry_multiplier;
  rules.dry_base = params.dry_base;
  const Breakers breakers(history.vocabulary(), params);
  rules.breaker_ids = lists.ascending(breakers.ids());
  rules.breaker_strings = lists.trie(breakers.strings());
}

void set_endings(const History& history, ListWriter& lists, SlotRules& rules) {
  const Params& params = history.params();
  rules.hold_until = rules.prompt_size + bounded(params.min_tokens);
  rules.max_size = limits::max_history;
  if (params.host_decides_end) return;
  rules.max_size = bounded(rules.prompt_size + bounded(params.max_tokens.value_or(-1)));
  rules.stop_tokens = lists.ascending(history.stops().tokens());
  rules.stop_sequences = lists.phrases(params.stop_sequences, 1);
  if (!params.stop.empty()) rules.stop_strings = lists.trie(StringMatcher(params.stop));
  rules.strings_from = rules.prompt_size + bounded(history.stops().tokens_before_strings());
}

void set_controls(const Params& params, ListWriter& lists, SlotRules& rules) {
  if (follows_thoughts(params)) {
    rules.start_marker = lists.tokens(params.reasoning_start_ids);
    rules.end_marker = lists.tokens(params.reasoning_end_ids);
    rules.thinking_budget = params.thinking_token_budget.value_or(-1);
  }
  if (!detects_repetition(params)) return;
  rules.least_pattern = std::max(params.repetition_min_pattern_size, 1);
  rules.most_pattern = params.repetition_max_pattern_size;
  rules.loop_copies = params.repetition_min_count;
  rules.loop_ends_thought = params.repetition_action == RepetitionAction::end_reasoning;
  rules.loop_ends_sequence = !params.host_decides_end;
}

}  // namespace

std::int32_t match_reach_of(const Params& params) {
  if (params.no_repeat_ngram_size > 0) return limits::max_history + 1;
  return uses_dry(params) ? bounded(params.dry_penalty_last_n) : 0;
}

SlotRules rules_for(const SlotSequence& sequence, std::vector<std::uint32_t>& words) {
  const History& history = sequence.history;
  const Params& params = history.params();
  SlotRules rules{.program = sequence.program,
                  .rule = edit_rule_of(params),
                  .seed = sequence.seed,
                  .sample = sequence.sample,
                  .prompt_size = history.tokens().prompt_size(),
                  .is_placed = sequence.is_placed,
                  .bias_is_late = bias_is_late(params)};
  // The host ranks that many itself, from a copy of the row.
  if (rules.program.top_logprobs > limits::max_top_logprobs) rules.program.top_logprobs = -1;
  ListWriter lists(words);
  if (std::ssize(params.logprob_token_ids) <= limits::max_named_tokens_in_slot) {
    rules.named_tokens = lists.tokens(params.logprob_token_ids);
  }
  set_penalties(params, rules);
  set_repeats(history, lists, rules);
  set_endings(history, lists, rules);
  set_controls(params, lists, rules);
  rules.history_word = lists.size();
  const bool reads_prompt = rules.match_reach > 0 || rules.end_marker.count > 0 ||
                            (rules.counts && rules.count_from == 0) ||
                            (rules.bad_words.count > 0 && rules.bad_words_from < rules.prompt_size);
  rules.first_kept = reads_prompt ? 0 : rules.prompt_size;
  return rules;
}

}  // namespace tombola::kernels::cuda
