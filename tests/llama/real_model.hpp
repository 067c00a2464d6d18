#pragma once

#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "tests/support/catch.hpp"
#include "tombola/llama_model.hpp"

namespace tombola::test {

template <class T>
T checked(Result<T> result) {
  INFO(result.status().message);
  REQUIRE(result.ok());
  return *std::move(result);
}

/// The model that TOMBOLA_MODEL names. Without one, the whole test program is skipped.
inline std::string model_path() {
  const char* const path = std::getenv("TOMBOLA_MODEL");
  if (path != nullptr) return path;
  std::cout << "Skipped: TOMBOLA_MODEL is not set\n" << std::flush;
  constexpr int skipped = 77;
  std::_Exit(skipped);
}

inline std::unique_ptr<LlamaModel> load_model(LlamaOptions options = {}) {
  silence_llama_log();
  options.path = model_path();
  options.context_tokens = options.context_tokens.value_or(128);
  options.threads = 1;
  return checked(LlamaModel::load(options));
}

}  // namespace tombola::test
