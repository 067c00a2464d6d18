#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "protocol/utf8.hpp"

namespace tombola::fuzz {

inline void expect(bool holds, std::string_view promise, std::string_view detail = {}) {
  if (!holds) throw std::logic_error(std::string(promise) + " " + std::string(detail));
}

/// A message or a warning is one short line of UTF-8, whatever a user wrote.
inline void expect_plain(std::string_view message) {
  expect(!message.empty() && message.size() < 1000, "a message is short:", message);
  expect(printable(message) == message, "a message is UTF-8 without controls:", message);
}

}  // namespace tombola::fuzz
