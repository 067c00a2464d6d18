#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tombola/params.hpp"
#include "tombola/processor.hpp"

namespace tombola {

/// Never reused, so a stale id touches nothing.
enum class SequenceId : std::uint64_t {};

/// What mirostat and adaptive-p have learnt from the logits so far. The tokens alone do not give
/// it.
struct Steering {
  float mirostat_mu = 0;
  float adaptive_mean = 0;
};

struct Request {
  Params params;
  std::vector<Token> prompt;
  /// To resume: the tokens generated so far. With the same seed, the sequence goes on as it would
  /// have.
  std::vector<Token> output;
  std::int32_t sample = 0;  ///< The sample index of the first sequence; the others count up.
  /// To resume mirostat or adaptive-p: that of the event of the last token of `output`.
  std::optional<Steering> steering;
  /// Serves this request alone, and is let go, on any thread, some time after its sequence closes.
  std::shared_ptr<Processor> processor;
};

/// What an accepted request is given.
struct Admission {
  SequenceId sequence{};  ///< The first of `sequences`.
  /// One for each of the request's `n` samples, or for each beam. The prompt needs feeding only
  /// once: their first rows may share an index. Of a group of beams, only the first needs a row.
  std::vector<SequenceId> sequences;
  std::uint64_t seed = 0;
  std::vector<std::string> warnings;
};

}  // namespace tombola
