#include "kernels/history/bans.hpp"

#include <algorithm>
#include <array>

#include "protocol/dialect_rules.hpp"
#include "tombola/limits.hpp"

namespace tombola::kernels {

bool Bans::wanted(const Params& params) {
  return params.no_repeat_ngram_size > 0 ||
         std::ranges::any_of(params.bad_words_ids,
                             [](const auto& word) { return word.size() > 1; });
}

Bans::Bans(const Params& params, const Tokens& tokens, Edits& edits, WorkMeter& work)
    : ngram_size_(params.no_repeat_ngram_size),
      words_begin_in_prompt_(rules_of(params).bad_words_begin_in_prompt),
      bad_words_(std::make_shared<const Phrases>(params.bad_words_ids, 1)) {
  if (ngram_size_ == 1) used_.emplace(Edit::banned, tokens, edits, work);
}

void Bans::lift(Edits& edits) {
  for (const Token token : banned_) edits.unmark(token, Edit::banned);
  banned_.clear();
}

void Bans::add(const Tokens& tokens, std::int32_t position, Edits& edits) {
  if (used_) used_->add(tokens[position], edits);
}

void Bans::remove(const Tokens& tokens, std::int32_t position, Edits& edits) {
  if (used_) used_->remove(tokens[position], edits);
}

void Bans::plan(const Tokens& tokens, std::span<const Match> matches, Edits& edits) {
  std::span<const Token> latest_tokens = tokens.output();
  std::array<Token, limits::max_phrase_length> joined;  // The end of the prompt, and the output.
  if (words_begin_in_prompt_ && latest_tokens.size() < joined.size()) {
    const std::int32_t count = std::min(tokens.size(), limits::max_phrase_length);
    for (std::int32_t i = 0; i < count; ++i) joined[i] = tokens[tokens.size() - count + i];
    latest_tokens = std::span(joined).first(count);
  }
  bad_words_->for_each_ending(latest_tokens, [&](const auto& word) { ban(word.back(), edits); });
  if (ngram_size_ < 2) return;
  Token latest = -1;  // A loop names one token many times over.
  for (const Match& match : matches) {
    if (match.length < ngram_size_ - 1 || tokens[match.end + 1] == latest) continue;
    latest = tokens[match.end + 1];
    ban(latest, edits);
  }
}

void Bans::ban(Token token, Edits& edits) {
  if (edits.mark(token, Edit::banned)) push_tightly(banned_, token);
}

std::size_t Bans::memory_bytes() const {
  return bad_words_->memory_bytes() + heap_bytes(banned_) + (used_ ? used_->memory_bytes() : 0);
}

}  // namespace tombola::kernels
