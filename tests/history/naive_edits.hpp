#pragma once

// The edits straight from their definitions, worked out afresh for every token.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "tombola/params.hpp"

namespace tombola::test {

class NaiveEdits {
 public:
  NaiveEdits(const Vocabulary& vocabulary, const Params& params, std::span<const Token> prompt,
             std::span<const Token> output)
      : vocabulary_(vocabulary),
        params_(params),
        output_(output.begin(), output.end()),
        history_(prompt.begin(), prompt.end()) {
    history_.insert(history_.end(), output.begin(), output.end());
    if (params.dry_sequence_breakers) {
      breakers_ = *params.dry_sequence_breakers;
    } else if (!params.dry_sequence_breaker_ids && !vocabulary.text.empty()) {
      breakers_ = {"\n", ":", "\"", "*"};
    }
  }

  double apply(Token token, double logit) const {
    if (is_banned(token)) return -std::numeric_limits<double>::infinity();
    const bool stops = has(params_.stop_token_ids, token) ||
                       (!params_.ignore_eos && has(vocabulary_.end_tokens, token));
    if (stops && std::ssize(output_) < params_.min_tokens) return -FLT_MAX;
    for (const TokenBias& entry : params_.logit_bias)
      logit += entry.token == token ? entry.bias : 0;
    if (runs(Stage::penalties)) logit = penalised(token, logit);
    if (runs(Stage::dry)) logit -= dry(token);
    return std::max<double>(logit, -FLT_MAX);
  }

 private:
  template <class List, class T>
  static bool has(const List& list, T item) {
    return std::find(list.begin(), list.end(), item) != list.end();
  }

  bool runs(Stage stage) const { return !params_.samplers || has(*params_.samplers, stage); }

  std::span<const Token> window(std::int32_t length) const {
    const std::span<const Token> all = history_;
    return length < 0 ? all : all.last(std::min<std::size_t>(length, all.size()));
  }

  bool is_banned(Token token) const {
    if (params_.allowed_token_ids && !has(*params_.allowed_token_ids, token)) return true;
    for (const TokenBias& entry : params_.logit_bias) {
      if (entry.token == token && std::isinf(entry.bias)) return true;
    }
    std::vector<Token> next = output_;
    next.push_back(token);
    for (const auto& word : params_.bad_words_ids) {
      if (word.size() <= next.size() && std::equal(word.rbegin(), word.rend(), next.rbegin())) {
        return true;
      }
    }
    next = history_;
    next.push_back(token);
    const std::int32_t size = params_.no_repeat_ngram_size;
    return size > 0 && size <= std::ssize(history_) &&
           std::search(history_.begin(), history_.end(), next.end() - size, next.end()) !=
               history_.end();
  }

  double penalised(Token token, double logit) const {
    auto length = params_.repeat_last_n;
    if (!length && params_.profile == Profile::llama_cpp) length = 64;
    if (has(window(length.value_or(-1)), token)) {
      logit = logit > 0 ? logit / params_.repetition_penalty : logit * params_.repetition_penalty;
    }
    const auto counted = length ? window(*length) : std::span<const Token>(output_);
    const auto count = static_cast<double>(std::count(counted.begin(), counted.end(), token));
    return count == 0 ? logit
                      : logit - (params_.frequency_penalty * count + params_.presence_penalty);
  }

  bool is_breaker(Token token) const {
    return has(params_.dry_sequence_breaker_ids.value_or(std::vector<Token>()), token) ||
           std::any_of(breakers_.begin(), breakers_.end(), [&](const std::string& breaker) {
             return vocabulary_.text[token].find(breaker) != std::string::npos;
           });
  }

  std::ptrdiff_t tokens_after_breaker() const {
    std::ptrdiff_t run = 0;
    std::string text;
    for (const Token token : history_) {
      run = is_breaker(token) ? 0 : run + 1;
      if (breakers_.empty()) continue;
      for (const char byte : vocabulary_.text[token]) {
        text += byte;
        for (const std::string& breaker : breakers_) run = text.ends_with(breaker) ? 0 : run;
      }
    }
    return run;
  }

  double dry(Token token) const {
    if (params_.dry_multiplier == 0 || is_breaker(token)) return 0;
    const auto tokens = window(params_.dry_penalty_last_n);
    const std::ptrdiff_t last = std::ssize(tokens) - 1;
    std::ptrdiff_t longest = 0;
    for (std::ptrdiff_t end = 0; end < last; ++end) {
      if (tokens[end + 1] != token) continue;
      std::ptrdiff_t length = 0;
      while (length <= end && tokens[end - length] == tokens[last - length]) ++length;
      longest = std::max(longest, length);
    }
    if (longest >= params_.dry_allowed_length) longest = std::min(longest, tokens_after_breaker());
    if (longest < params_.dry_allowed_length) return 0;
    return params_.dry_multiplier *
           std::pow(params_.dry_base, longest - params_.dry_allowed_length);
  }

  const Vocabulary& vocabulary_;
  const Params& params_;
  std::vector<Token> output_;
  std::vector<Token> history_;
  std::vector<std::string> breakers_;
};

}  // namespace tombola::test
