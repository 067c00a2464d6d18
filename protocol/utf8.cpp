#include "protocol/utf8.hpp"

#include <algorithm>

namespace tombola {
namespace {

struct Character {
  std::size_t found;   ///< Bytes that fit, or 1 for a byte that can begin nothing.
  std::size_t wanted;  ///< 0 for such a byte.

  bool whole() const { return found == wanted; }
};

Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return {1, 1};
  if (lead < 0xC2 || lead > 0xF4) return {1, 0};
  Character character{1, 2};
  if (lead >= 0xE0) character.wanted = lead >= 0xF0 ? 4 : 3;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  unsigned char low = 0x80;
  unsigned char high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;
  for (; character.found < std::min(character.wanted, bytes.size()); ++character.found) {
    const auto byte = static_cast<unsigned char>(bytes[character.found]);
    if (byte < low || byte > high) break;
    low = 0x80;
    high = 0xBF;
  }
  return character;
}

char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character.front());
  char32_t point = character.size() == 1 ? lead : lead & (0x7FU >> character.size());
  for (const char byte : character.substr(1)) point = point << 6 | (byte & 0x3FU);
  return point;
}

bool is_control(char32_t point) {
  const auto within = [point](char32_t first, char32_t last) {
    return point >= first && point <= last;
  };
  return point < ' ' || within(0x7F, 0x9F) || within(0x2028, 0x202E) || within(0x2066, 0x2069);
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Character character = first_character(bytes);
    if (!character.whole()) return false;
    bytes.remove_prefix(character.found);
  }
  return true;
}

std::size_t unfinished_utf8_bytes(std::string_view bytes) {
  for (std::size_t count = 1; count <= std::min<std::size_t>(3, bytes.size()); ++count) {
    const Character character = first_character(bytes.substr(bytes.size() - count));
    if (character.found == count && character.wanted > count) return count;
  }
  return 0;
}

std::string repaired_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Character character = first_character(bytes);
    text += character.whole() ? bytes.substr(0, character.found) : "\xEF\xBF\xBD";
    bytes.remove_prefix(character.found);
  }
  return text;
}

std::string printable(std::string_view bytes) {
  const std::string repaired = repaired_utf8(bytes);
  std::string text;
  for (std::string_view rest = repaired; !rest.empty();) {
    const std::string_view character = rest.substr(0, first_character(rest).found);
    rest.remove_prefix(character.size());
    const char32_t point = code_point(character);
    if (!is_control(point)) {
      text += character;
      continue;
    }
    text += "\\u";
    for (const int shift : {12, 8, 4, 0}) text += "0123456789abcdef"[point >> shift & 0xF];
  }
  return text;
}

}  // namespace tombola
