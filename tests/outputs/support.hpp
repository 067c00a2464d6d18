#pragma once

#include "tests/runtime/toy.hpp"

namespace tombola::testing {

/// The toy's row before each of `tokens`, and the one after the last.
inline std::vector<float> rows_along(const Toy& toy, Tokens history, const Tokens& tokens) {
  std::vector<float> rows = toy.logits(history);
  for (const Token token : tokens) {
    history.push_back(token);
    const std::vector<float>& row = toy.logits(history);
    rows.insert(rows.end(), row.begin(), row.end());
  }
  return rows;
}

/// The events of `count` plain steps.
template <class Loop>
std::vector<Event> rollout(Loop& loop, const Toy& toy, SequenceId sequence, Tokens history,
                           std::size_t count, Memory memory = Memory::host) {
  std::vector<Event> events;
  while (events.size() < count) {
    events.push_back(draw(loop, {sequence}, toy.logits(history), {.logits = {.memory = memory}}));
    must(events.back().status);
    history.push_back(events.back().token.value());
  }
  return events;
}

inline Tokens tokens_of(std::span<const Event> events) {
  Tokens tokens;
  for (const Event& event : events) tokens.push_back(event.token.value());
  return tokens;
}

}  // namespace tombola::testing
