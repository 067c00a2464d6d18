#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "tests/reference/reference.hpp"

namespace tombola::reference {
namespace {

using Tokens = std::span<const Token>;

constexpr float ban = -std::numeric_limits<float>::infinity();

float finite(double value) {
  return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
}

bool holds(Tokens tokens, Token token) { return std::ranges::count(tokens, token) > 0; }

bool ends_with(Tokens tokens, Tokens end) {
  return end.size() <= tokens.size() && std::ranges::equal(tokens.last(end.size()), end);
}

Tokens window(Tokens history, std::int32_t last_n) {
  return last_n < 0 ? history : history.last(std::min<std::size_t>(last_n, history.size()));
}

bool runs(const Params& params, Stage stage) {
  return !params.samplers || std::ranges::count(*params.samplers, stage) > 0;
}

/// A banned logit stays banned, and any other stays finite.
void change(float& logit, float value) {
  if (logit != ban) logit = finite(value);
}

void apply_bans(const Step& step, Tokens history, std::vector<float>& logits) {
  const Params& params = step.params;
  std::set<Token> allowed;
  if (params.allowed_token_ids) {
    allowed.insert(params.allowed_token_ids->begin(), params.allowed_token_ids->end());
  }
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (!step.mask.empty() && (step.mask[token / 32] >> (token % 32) & 1) == 0) logits[token] = ban;
    if (params.allowed_token_ids && !allowed.contains(token)) logits[token] = ban;
  }
  for (const Tokens word : params.bad_words_ids) {
    if (ends_with(step.output, word.first(word.size() - 1))) logits[word.back()] = ban;
  }
  const std::size_t n = params.no_repeat_ngram_size;
  for (std::size_t start = 0; n > 0 && start + n <= history.size(); ++start) {
    if (ends_with(history, history.subspan(start, n - 1))) logits[history[start + n - 1]] = ban;
  }
}

void apply_penalties(const Step& step, Tokens history, std::vector<float>& logits) {
  const Params& params = step.params;
  std::optional<std::int32_t> last_n = params.repeat_last_n;
  if (!last_n && params.profile == Profile::llama_cpp) last_n = 64;
  const Tokens repeated = window(history, last_n.value_or(-1));
  const float repetition = finite(params.repetition_penalty);
  for (const Token token : std::set<Token>(repeated.begin(), repeated.end())) {
    float& logit = logits[token];
    change(logit, logit > 0 ? logit / repetition : logit * repetition);
  }
  std::map<Token, float> counts;
  for (const Token token : last_n ? repeated : step.output) ++counts[token];
  for (const auto& [token, count] : counts) {
    const float penalty =
        finite(params.frequency_penalty) * count + finite(params.presence_penalty);
    change(logits[token], logits[token] - penalty);
  }
}

void apply_dry(const Params& params, Tokens history, std::vector<float>& logits) {
  const Tokens h = window(history, params.dry_penalty_last_n);
  const std::vector<Token> breakers =
      params.dry_sequence_breaker_ids.value_or(std::vector<Token>{});
  const auto n = static_cast<int>(h.size());
  int since_breaker = 0;
  while (since_breaker < n && !holds(breakers, h[n - 1 - since_breaker])) ++since_breaker;
  std::map<Token, int> longest;
  for (int i = 0; i < n - 1; ++i) {
    int match = 0;
    while (match <= i && h[i - match] == h[n - 1 - match]) ++match;
    longest[h[i + 1]] = std::max(longest[h[i + 1]], std::min(match, since_breaker));
  }
  for (const auto& [token, length] : longest) {
    if (length < params.dry_allowed_length || holds(breakers, token)) continue;
    const double power = std::pow(params.dry_base, length - params.dry_allowed_length);
    change(logits[token], logits[token] - finite(params.dry_multiplier * power));
  }
}

/// The next token of the end marker, if the history ends in a thought that has spent its budget.
/// The markers are single tokens here.
std::optional<Token> forced_token(const Params& params, Tokens history) {
  if (!params.thinking_token_budget) return {};
  for (std::int32_t count = 0; count < std::ssize(history); ++count) {
    const Token token = history[history.size() - 1 - count];
    if (token == params.reasoning_end_ids.at(0)) return {};
    if (token != params.reasoning_start_ids.at(0)) continue;
    if (count < *params.thinking_token_budget) return {};
    return params.reasoning_end_ids.at(0);
  }
  return {};
}

}  // namespace

std::vector<float> edited_logits(const Step& step) {
  const Params& params = step.params;
  std::vector<Token> history(step.prompt.begin(), step.prompt.end());
  history.insert(history.end(), step.output.begin(), step.output.end());
  std::vector<float> logits(step.logits.begin(), step.logits.end());
  for (float& logit : logits) change(logit, logit);

  if (const std::optional<Token> forced = forced_token(params, history)) {
    std::ranges::fill(logits, ban);
    logits[*forced] = 0;
    return logits;
  }
  apply_bans(step, history, logits);
  for (const auto& [token, bias] : params.logit_bias) {
    if (bias == ban) logits[token] = ban;
    change(logits[token], logits[token] + bias);
  }
  if (runs(params, Stage::penalties)) apply_penalties(step, history, logits);
  if (runs(params, Stage::dry) && params.dry_multiplier != 0) apply_dry(params, history, logits);
  if (std::ssize(step.output) < params.min_tokens) {
    for (const Token token : params.hold_back_token_ids) change(logits[token], -FLT_MAX);
    for (const Token token : params.stop_token_ids) change(logits[token], -FLT_MAX);
    for (const Token token : params.ignore_eos ? Tokens{} : step.end_tokens) {
      change(logits[token], -FLT_MAX);
    }
  }
  return logits;
}

}  // namespace tombola::reference
