#pragma once

// Speculative decoding without a draft model. If the last tokens have occurred before, what came
// after them then is the draft. One forward pass and one step verify all of it.

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "tombola/llama_model.hpp"
#include "tombola/sampler.hpp"

namespace example {

using tombola::Token;

inline std::span<const Token> look_up_draft(std::span<const Token> history) {
  constexpr std::size_t key_length = 2;
  constexpr std::size_t draft_length = 4;
  if (history.size() <= key_length) return {};
  const auto earlier =
      std::ranges::find_end(history.first(history.size() - 1), history.last(key_length));
  if (earlier.empty()) return {};
  const std::span<const Token> rest(earlier.end(), history.end());
  return rest.first(std::min(rest.size(), draft_length));
}

/// Is given each new token, and the row of logits that it was drawn from.
using TokenHandler = std::function<void(const tombola::Event&, const void* row)>;

/// Decodes an open sequence to its end, and returns the number of forward passes that drew tokens.
inline tombola::Result<int> decode_with_lookup(tombola::LlamaModel& model,
                                               tombola::Sampler& sampler,
                                               tombola::SequenceId sequence,
                                               std::vector<Token> history,
                                               const TokenHandler& handle) {
  // The model has always seen all of the history but its last token.
  if (history.size() > 1) {
    const tombola::Chunk prompt{sequence, 0, std::span(history).first(history.size() - 1)};
    if (const auto fed = model.forward({{&prompt, 1}}); !fed.ok()) return fed.status();
  }
  std::vector<tombola::Event> events;
  for (int passes = 1;; ++passes) {
    const auto seen = static_cast<std::int32_t>(history.size() - 1);
    const tombola::Row row{.sequence = sequence, .draft = look_up_draft(history)};
    std::vector<Token> input{history.back()};
    input.insert(input.end(), row.draft.begin(), row.draft.end());
    const auto logits = model.forward_every_token({sequence, seen, input});
    if (!logits.ok()) return logits.status();

    // One event for each accepted draft token, and one for the token after them.
    tombola::Status status = sampler.sample({.logits = *logits, .rows = {&row, 1}}, events);
    if (!status.ok()) return status;
    for (std::size_t i = 0; i < events.size(); ++i) {
      if (!events[i].token) return events[i].status;
      history.push_back(*events[i].token);
      handle(events[i], logits->row_pointers[i]);
    }
    if (events.back().finish != tombola::Finish::none) return passes;

    status = model.truncate(sequence, static_cast<std::int32_t>(history.size() - 1));
    if (!status.ok()) return status;
  }
}

}  // namespace example
