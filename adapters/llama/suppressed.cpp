#include "adapters/llama/suppressed.hpp"

#include <ggml-cpp.h>

#include <span>

namespace tombola::llama {
namespace {

/// A template, so that the call is compiled only if llama.h declares it.
template <class Vocab>
std::vector<Token> ask_llama(const Vocab* vocab) {
  if constexpr (requires { llama_vocab_get_suppress_tokens(vocab, nullptr); }) {
    std::int32_t count = 0;
    const Token* const tokens = llama_vocab_get_suppress_tokens(vocab, &count);
    return {tokens, tokens + count};
  }
  return {};
}

}  // namespace

std::vector<Token> suppressed_tokens(const llama_vocab* vocab) { return ask_llama(vocab); }

std::vector<Token> suppressed_tokens(const std::string& path, const llama_vocab* vocab) {
  const gguf_context_ptr file(gguf_init_from_file(path.c_str(), {.no_alloc = true}));
  const std::int64_t key = file ? gguf_find_key(file.get(), "tokenizer.ggml.suppress_tokens") : -1;
  if (key < 0 || gguf_get_kv_type(file.get(), key) != GGUF_TYPE_ARRAY ||
      gguf_get_arr_type(file.get(), key) != GGUF_TYPE_INT32) {
    return {};
  }
  const std::span listed(static_cast<const Token*>(gguf_get_arr_data(file.get(), key)),
                         gguf_get_arr_n(file.get(), key));
  std::vector<Token> tokens;
  for (const Token token : listed) {
    if (token >= 0 && token < llama_vocab_n_tokens(vocab)) tokens.push_back(token);
  }
  return tokens;
}

}  // namespace tombola::llama
