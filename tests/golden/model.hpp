#pragma once

// The logits of tests/data/golden.jsonl. Its tokens were drawn from them, so they cannot change.

#include <cstddef>
#include <vector>

#include "tombola/logits.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::testing::golden {

/// A row follows from the last token. Rows range from confident to nearly flat, and all favour the
/// same few tokens in different orders, so the text repeats enough for penalties and DRY to matter.
struct Model {
  static constexpr std::int32_t rows = 11;
  static constexpr Token low_favourites = 12;  ///< As many again are spread over the row.
  static constexpr std::int32_t longest_draft = 3;

  Model(std::int32_t size, DType type);

  std::size_t row_offset_bytes(Token last) const;

  Vocabulary vocabulary;
  DType dtype;
  std::vector<std::byte> logits;
  std::vector<float> draft_probabilities;  ///< For `longest_draft` tokens.
};

/// In the order of a line's `tokens`.
const std::vector<Model>& models();

}  // namespace tombola::testing::golden
