#pragma once

#include <span>

#include "actors/step/step_loop.hpp"
#include "tests/golden/cases.hpp"
#include "tests/golden/model.hpp"

namespace tombola::testing::golden {

/// Where a copy of the model's two arrays is, and how steps are made.
struct Path {
  const std::byte* logits = nullptr;
  const float* draft_probabilities = nullptr;
  Memory memory = Memory::host;
  bool posted = false;
};

/// Decodes the cases together, each in its mode, and spells their tokens as the file does. What
/// this host chooses, such as prompts, masks and drafts, cannot change either.
std::vector<std::string> decode(actors::StepLoop& loop, const Model& model, const Path& path,
                                std::span<const Case> cases);

/// Decodes `batch` cases at a time, going round them if that is more than there are. Returns a line
/// for each whose tokens are not those of the file.
std::string differences(actors::StepLoop& loop, std::size_t model_index, const Path& path,
                        std::size_t batch);

}  // namespace tombola::testing::golden
