#pragma once

#include <string>
#include <vector>

#include "tombola/logits.hpp"
#include "tombola/params.hpp"

namespace tombola::testing::golden {

/// What the host does besides opening the request. Samples and beams follow from the parameters.
enum class Mode : std::uint8_t {
  plain,
  resume,          ///< It opens with some output, as sample 5.
  mask,            ///< Each step has one.
  processor,       ///< A processor fills the masks.
  draft,           ///< Verified by equality.
  rejection,       ///< Verified with the draft's probabilities.
  proposal,        ///< It draws as a draft model.
  second_attempt,  ///< It draws without committing, and commits the token itself.
};

/// A line of tests/data/golden.jsonl.
struct Case {
  std::string body;
  Params params;
  Mode mode = Mode::plain;
  std::vector<std::string> tokens;  ///< For each model. A bar parts samples or hypotheses.
};

/// TOMBOLA_GOLDEN names another file to read.
std::vector<Case> read_cases();

/// As it would stand in the file.
std::string line_of(const Case& example);

}  // namespace tombola::testing::golden
