#pragma once

// A model's file may list tokens that it must never generate, such as the placeholders of images.

#include <llama.h>

#include <string>
#include <vector>

#include "tombola/vocabulary.hpp"

namespace tombola::llama {

/// Those that llama.cpp has read. Build 9222 reads none.
std::vector<Token> suppressed_tokens(const llama_vocab* vocab);

/// Those of the GGUF file that `vocab` came from, under any version of llama.cpp.
std::vector<Token> suppressed_tokens(const std::string& path, const llama_vocab* vocab);

}  // namespace tombola::llama
