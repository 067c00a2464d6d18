#include "adapters/llama/text.hpp"

#include <cstdint>
#include <exception>

namespace tombola::llama {
namespace {

/// Keeps every length within llama.cpp's 32 bits.
constexpr std::size_t max_text_bytes = std::size_t{1} << 28;

Status too_long() {
  return {Code::invalid_argument,
          "prompt: longer than " + std::to_string(max_text_bytes) + " bytes"};
}

std::string text_of(const llama_vocab* vocab, Token token, ControlText control) {
  const bool spelled = control == ControlText::spelled;
  // Given no room, llama.cpp answers with the size that it needs, negated.
  const std::int32_t size = -llama_token_to_piece(vocab, token, nullptr, 0, 0, spelled);
  std::string text(size, '\0');
  llama_token_to_piece(vocab, token, text.data(), size, 0, spelled);
  return text;
}

}  // namespace

Vocabulary read_vocabulary(const llama_vocab* vocab, ControlText control) {
  Vocabulary vocabulary{.size = llama_vocab_n_tokens(vocab)};
  vocabulary.text.reserve(vocabulary.size);
  for (Token token = 0; token < vocabulary.size; ++token) {
    vocabulary.text.push_back(text_of(vocab, token, control));
    if (llama_vocab_is_eog(vocab, token)) vocabulary.end_tokens.push_back(token);
  }
  return vocabulary;
}

Result<std::vector<Token>> tokenize(const llama_vocab* vocab, std::string_view text) {
  if (text.size() > max_text_bytes) return too_long();
  std::vector<Token> tokens;
  const auto fill = [&] {
    return llama_tokenize(vocab, text.data(), static_cast<std::int32_t>(text.size()), tokens.data(),
                          static_cast<std::int32_t>(tokens.size()), true, true);
  };
  try {
    tokens.resize(-fill());
    fill();
  } catch (const std::exception& error) {
    return Status{Code::invalid_argument,
                  std::string("prompt: the model cannot tokenize it: ") + error.what()};
  }
  if (tokens.empty()) {
    const Token begin = llama_vocab_bos(vocab);
    if (begin == LLAMA_TOKEN_NULL) return Status{Code::invalid_argument, "prompt: it is empty"};
    tokens.push_back(begin);
  }
  return tokens;
}

Result<std::string> apply_chat_template(const llama_model* model, std::string_view message) {
  if (message.size() > max_text_bytes) return too_long();
  if (message.find('\0') != std::string_view::npos) {
    return Status{Code::invalid_argument, "prompt: a chat message cannot hold a NUL byte"};
  }
  const char* const layout = llama_model_chat_template(model, nullptr);
  if (layout == nullptr) return Status{Code::invalid_argument, "the model has no chat template"};

  const std::string content(message);
  const llama_chat_message turn{"user", content.c_str()};
  const std::int32_t size = llama_chat_apply_template(layout, &turn, 1, true, nullptr, 0);
  if (size < 0) {
    return Status{Code::invalid_argument, "llama.cpp does not know the model's chat template"};
  }
  std::string prompt(size, '\0');
  llama_chat_apply_template(layout, &turn, 1, true, prompt.data(), size);
  return prompt;
}

}  // namespace tombola::llama
