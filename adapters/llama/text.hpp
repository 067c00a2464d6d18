#pragma once

// Between text and a llama.cpp model's tokens.

#include <llama.h>

#include <string>
#include <string_view>
#include <vector>

#include "tombola/status.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::llama {

/// The text that a control token, such as the end of a turn, is given.
enum class ControlText : std::uint8_t { none, spelled };

Vocabulary read_vocabulary(const llama_vocab* vocab, ControlText control = ControlText::none);

/// Never empty: a model needs one token to predict the next.
Result<std::vector<Token>> tokenize(const llama_vocab* vocab, std::string_view text);

Result<std::string> apply_chat_template(const llama_model* model, std::string_view message);

}  // namespace tombola::llama
