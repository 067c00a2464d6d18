#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "kernels/history/history.hpp"

namespace tombola::test {

inline kernels::History make_history(const Vocabulary& vocabulary, const Params& params,
                                     std::vector<Token> prompt = {},
                                     const std::vector<Token>& output = {},
                                     kernels::WorkMeter* work = nullptr) {
  return {std::make_shared<const kernels::Lexicon>(vocabulary),
          std::make_shared<const Params>(params), std::move(prompt), output, work};
}

inline Vocabulary vocabulary_of(std::vector<std::string> text, std::vector<Token> end_tokens = {}) {
  return {static_cast<std::int32_t>(text.size()), std::move(text), std::move(end_tokens)};
}

}  // namespace tombola::test
