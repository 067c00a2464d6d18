#pragma once

// What the CPU makes of a random case, for the GPU to equal.

#include <array>
#include <vector>

#include "protocol/mask.hpp"
#include "tests/support/random_cases.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {

inline constexpr int draws_per_case = 3;

struct Answer {
  kernels::DrawResult result;
  std::array<TokenLogprob, limits::max_top_logprobs> top{};
};

/// The arrays of `kernels::Outputs`. An empty one is not asked for.
struct OutputArrays {
  OutputArrays() = default;

  OutputArrays(std::uint64_t seed, const Case& example) {
    Random random(seed);
    const auto words = mask_words(example.vocabulary.size);
    // Words that the draw leaves unwritten must show.
    if (random.chance(0.6)) mask.assign(words, -1);
    if (random.chance(0.4)) event_mask.assign(words, -1);
    if (random.chance(0.6)) logprob_and_entropy.assign(2, 1);
    if (random.chance(0.4)) named = {example.token, random.integer(0, example.vocabulary.size - 1)};
    named_logprobs.assign(named.size(), 1);
  }

  /// The two arguments are in the memory of the logits, and null if they are not asked for.
  kernels::Outputs outputs(float* numbers, std::int32_t* survivors) {
    return {.logprob = numbers,
            .entropy = numbers != nullptr ? numbers + 1 : nullptr,
            .mask = survivors,
            .event_mask = event_mask.empty() ? nullptr : event_mask.data(),
            .named_tokens = named.data(),
            .named_logprobs = named_logprobs.data(),
            .named_count = static_cast<std::int32_t>(named.size())};
  }

  bool operator==(const OutputArrays&) const = default;

  std::vector<float> logprob_and_entropy;
  std::vector<std::int32_t> mask;
  std::vector<std::int32_t> event_mask;
  std::vector<Token> named;
  std::vector<float> named_logprobs;
};

/// A slot whose sequence has ended draws nothing, and a random output may hold a stop token.
inline const Case& never_ending(Case& example) {
  example.params.host_decides_end = true;
  return example;
}

/// A case and what the CPU makes of it.
struct Expected {
  Expected(std::uint64_t seed, Case chosen, kernels::CpuBackend& cpu)
      : example(std::move(chosen)),
        misalignment(seed % 3 == 0 ? (1 + seed % 7) * size_in_bytes(example.dtype) : 0),
        prepared(never_ending(example), misalignment) {
    if (example.task == kernels::Task::score) {
      example.mask.clear();
      prepared.row.mask = nullptr;
    } else {
      if (seed % 4 == 0) probabilities.resize(example.logits.size());
      if (seed % 7 == 0) outputs = unwritten_outputs = {seed, example};
    }
    for (int draw = 0; draw < draws_per_case; ++draw) {
      kernels::DrawInput on_cpu = input(draw);
      if (!probabilities.empty()) on_cpu.probabilities = probabilities.data();
      on_cpu.outputs = outputs.outputs(outputs.logprob_and_entropy.data(), outputs.mask.data());
      answers.at(draw).result = cpu.draw(prepared.row, on_cpu, answers.at(draw).top.data());
    }
  }

  /// The later draws take the two ends of the random range.
  kernels::DrawInput input(int draw) const {
    kernels::DrawInput result = prepared.input;
    if (draw > 0) result.random.draw = result.random.redraw = draw == 1 ? 0 : ~std::uint64_t{0};
    return result;
  }

  Case example;
  std::size_t misalignment;
  Prepared prepared;
  std::vector<float> probabilities;
  OutputArrays unwritten_outputs;
  OutputArrays outputs;  ///< After the last draw.
  std::array<Answer, draws_per_case> answers;
};

}  // namespace tombola::testing
