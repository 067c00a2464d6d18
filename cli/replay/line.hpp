#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tombola/event.hpp"
#include "tombola/logits.hpp"

namespace tombola::cli {

struct Sample {
  std::vector<Token> tokens;
  Finish finish = Finish::none;
  std::optional<std::string> text;  ///< If the line gives its tokens' text.
  std::vector<Logprobs> logprobs;
  std::vector<float> entropy;
  std::vector<std::vector<Token>> sampling_mask;
  std::vector<std::vector<float>> token_logprobs;
  StopReason stop_reason;
};

struct TokenProbability {
  Token token = 0;
  float probability = 0;
};

/// A line of a replay file: what it asks for, and then what came of it.
struct Line {
  Request request;
  Vocabulary vocabulary;
  DType dtype = DType::f32;
  std::vector<std::byte> logits;  ///< Whole rows, as `dtype`.
  std::int32_t steps = 1;

  Status status;
  std::optional<std::uint64_t> seed;  ///< Set once the request is accepted.
  std::vector<Sample> samples;
  std::vector<TokenProbability> distribution;
  std::vector<std::string> warnings;
  std::vector<std::string> unsupported;

  std::size_t row_bytes() const { return vocabulary.size * size_in_bytes(dtype); }
};

/// In bytes. 0 for a vocabulary without text.
std::size_t longest_text(const Vocabulary& vocabulary);

/// How many logprobs a token's answer can list.
std::int64_t most_logprobs(const Params& params, std::int32_t vocabulary_size);

/// A line that cannot be read says why in its status.
Line read_line(std::string_view text);

/// The answer, without a newline.
std::string write_line(const Line& line);

}  // namespace tombola::cli
