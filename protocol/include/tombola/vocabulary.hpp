#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tombola {

using Token = std::int32_t;

struct Vocabulary {
  /// Only this many entries of a logits row count; the rest is padding.
  std::int32_t size = 0;
  /// The bytes of each token, or empty. String breakers, stop strings and `Event::text` need it.
  std::vector<std::string> text;
  /// The model's end tokens, which stop a sequence unless it sets `ignore_eos`.
  std::vector<Token> end_tokens;
};

}  // namespace tombola
