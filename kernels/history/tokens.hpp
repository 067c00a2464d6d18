#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/history/growth.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// Stands for a prompt id outside the vocabulary, such as a patch of an image. No two are equal, so
/// it keeps its place in the history and matches nothing.
inline bool is_placeholder(Token token) { return token < 0; }

/// The prompt, which forks share, and then the output. Positions count from the prompt's start.
class Tokens {
 public:
  Tokens(std::vector<Token> prompt, std::int32_t vocabulary_size) {
    Token placeholder = 0;
    for (Token& token : prompt) {
      if (token < 0 || token >= vocabulary_size) [[unlikely]]
        token = --placeholder;
    }
    prompt.shrink_to_fit();
    owner_ = std::make_shared<const std::vector<Token>>(std::move(prompt));
    prompt_ = *owner_;
  }

  /// Takes the first `size` of tokens that the caller goes on reading. They are copied only if
  /// there are placeholders among them to number.
  Tokens(std::shared_ptr<const std::vector<Token>> shared, std::size_t size,
         std::int32_t vocabulary_size)
      : owner_(std::move(shared)), prompt_(owner_->data(), size) {
    const auto is_known = [&](Token token) { return token >= 0 && token < vocabulary_size; };
    if (!std::ranges::all_of(prompt_, is_known)) {
      *this = Tokens({prompt_.begin(), prompt_.end()}, vocabulary_size);
    }
  }

  std::span<const Token> prompt() const { return prompt_; }
  std::span<const Token> output() const { return output_; }
  std::int32_t prompt_size() const { return static_cast<std::int32_t>(prompt_.size()); }
  std::int32_t output_size() const { return static_cast<std::int32_t>(output_.size()); }
  std::int32_t size() const { return prompt_size() + output_size(); }

  Token operator[](std::int32_t position) const {
    return position < prompt_size() ? prompt_[position] : output_[position - prompt_size()];
  }

  void push(Token token) { push_tightly(output_, token); }
  void pop(std::int32_t count) { output_.resize(output_.size() - count); }

  /// The last `bytes` bytes of the text of positions `first` to `end`, or all of it if it is less.
  std::string text_tail(const Vocabulary& vocabulary, std::int32_t first, std::int32_t end,
                        std::size_t bytes) const {
    std::string text;
    while (end > first && text.size() < bytes) text.insert(0, vocabulary.text[(*this)[--end]]);
    if (text.size() > bytes) text.erase(0, text.size() - bytes);
    return text;
  }

  std::size_t memory_bytes() const { return heap_bytes(*owner_) + heap_bytes(output_); }

 private:
  std::shared_ptr<const std::vector<Token>> owner_;
  std::span<const Token> prompt_;
  std::vector<Token> output_;
};

}  // namespace tombola::kernels
