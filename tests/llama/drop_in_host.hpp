#pragma once

// A host that runs llama.cpp itself, for the tests of our llama_sampler.

#include <llama-cpp.h>

#include <limits>

#include "tests/llama/real_model.hpp"
#include "tombola/llama_samplers.hpp"

namespace tombola::test {

using Candidates = std::vector<llama_token_data>;
inline constexpr float masked = -std::numeric_limits<float>::infinity();

/// One decode with a row for each token. The tests take these rows in any order, as if generating.
struct Decode {
  Decode() {
    silence_llama_log();
    ggml_backend_load_all();
    model.reset(llama_model_load_from_file(model_path().c_str(), llama_model_default_params()));
    REQUIRE(model);
    llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = 1;
    context.reset(llama_init_from_model(model.get(), params));
    vocab = llama_model_get_vocab(model.get());
    size = llama_vocab_n_tokens(vocab);

    const std::string text = "The cat sat on the mat. The cat sat on the mat. The cat";
    prompt.resize(llama_tokenize(vocab, text.data(), static_cast<std::int32_t>(text.size()),
                                 prompt.data(), 64, true, false));
    REQUIRE(prompt.size() >= rows);
    std::vector<std::int8_t> wanted(prompt.size(), 1);
    llama_batch batch = llama_batch_get_one(prompt.data(), static_cast<int>(prompt.size()));
    batch.logits = wanted.data();
    REQUIRE(llama_decode(context.get(), batch) == 0);
  }

  static constexpr std::int32_t rows = 16;
  llama_model_ptr model;
  llama_context_ptr context;
  const llama_vocab* vocab = nullptr;
  std::int32_t size = 0;
  std::vector<Token> prompt = std::vector<Token>(64);
};

struct Host {
  explicit Host(std::int32_t max_samplers = 8)
      : samplers(checked(LlamaSamplers::create(runtime, decode.vocab, max_samplers))) {}

  static const Decode& shared_decode() {
    static const Decode shared;
    return shared;
  }

  llama_sampler_ptr make(const Params& params, bool with_prompt = true) {
    const auto prompt = with_prompt ? decode.prompt : std::vector<Token>{};
    return llama_sampler_ptr(checked(samplers.make(params, prompt)).sampler);
  }

  std::vector<Token> draw(const llama_sampler_ptr& sampler, std::int32_t count = Decode::rows) {
    std::vector<Token> tokens(count);
    for (std::int32_t row = 0; row < count; ++row) {
      tokens[row] = llama_sampler_sample(sampler.get(), context, row);
    }
    return tokens;
  }

  Candidates candidates(std::int32_t row) const {
    Candidates all;
    const float* const logits = llama_get_logits_ith(context, row);
    for (Token token = 0; token < decode.size; ++token) all.push_back({token, logits[token], 0});
    return all;
  }

  const Decode& decode = shared_decode();
  llama_context* context = decode.context.get();
  Runtime runtime = checked(Runtime::create({.workers = 2}));
  LlamaSamplers samplers;
};

inline Token pick(const llama_sampler_ptr& sampler, Candidates candidates) {
  llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
  llama_sampler_apply(sampler.get(), &array);
  REQUIRE(std::cmp_less(array.selected, array.size));
  REQUIRE(array.selected >= 0);
  return array.data[array.selected].id;
}

inline llama_sampler_ptr chain_of(std::initializer_list<llama_sampler*> links) {
  llama_sampler_ptr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  for (llama_sampler* link : links) llama_sampler_chain_add(chain.get(), link);
  return chain;
}

}  // namespace tombola::test
