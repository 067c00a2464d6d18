#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tombola {

bool is_utf8(std::string_view bytes);

/// How many bytes at the end begin a character that later bytes could complete.
std::size_t unfinished_utf8_bytes(std::string_view bytes);

/// Replaces each malformed or unfinished character with U+FFFD.
std::string repaired_utf8(std::string_view bytes);

/// For a message or a log: repaired, and with `\uXXXX` for each character that could start a line,
/// steer a terminal or turn the direction of the text.
std::string printable(std::string_view bytes);

}  // namespace tombola
