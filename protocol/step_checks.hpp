#pragma once

// What can be said of a step without knowing its sequences.

#include <cstdint>

#include "tombola/step.hpp"

namespace tombola {

/// Checks the fields of a view, but not the addresses of its rows.
Status check_view(const Logits& logits, std::int32_t vocabulary_size);

std::size_t row_count(const Logits& logits);
const void* row_address(const Logits& logits, std::size_t row, std::int32_t vocabulary_size);

Status check_step(const Step& step, std::int32_t vocabulary_size);

/// What `edit_in_place` asks on top of `check_step`.
Status check_edit_step(const Step& step, std::int32_t vocabulary_size);

Status check_score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
                   std::int32_t vocabulary_size);

Status check_tokens(const char* field, std::span<const Token> tokens, std::int32_t vocabulary_size);

}  // namespace tombola
