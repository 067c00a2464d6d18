#pragma once

// The model of the snapshot tests. tests/data/snapshot_v1.* were made with it, so it cannot change.

#include <bit>
#include <string>

#include "tests/runtime/toy.hpp"

namespace tombola::testing::story {

inline constexpr std::int32_t size = 48;

/// Letters, and the halves of a two-byte character.
inline Vocabulary vocabulary() {
  Vocabulary vocabulary{.size = size, .end_tokens = {size - 1}};
  for (Token token = 0; token < size; ++token) {
    const std::string letter(1, static_cast<char>('a' + token % 5));
    vocabulary.text.push_back(token % 8 == 6 ? "\xC3" : token % 8 == 7 ? "\xA9" : letter);
  }
  return vocabulary;
}

inline std::vector<float> logits(std::int32_t position) {
  std::vector<float> row(size);
  for (Token token = 0; token < size - 1; ++token) {
    row[token] = static_cast<float>((token * 29 + position % 3 * 17) % 41) / 8;
  }
  row.back() = -20;
  return row;
}

/// Every field is away from its default, but for `n` and `beam_width`.
inline Params version_1_params() {
  return {.seed = 0xFEDCBA9876543210,
          .profile = Profile::llama_cpp,
          .samplers = {{Stage::penalties, Stage::dry, Stage::top_n_sigma, Stage::top_k,
                        Stage::typical_p, Stage::top_p, Stage::min_p, Stage::top_a,
                        Stage::epsilon_cutoff, Stage::eta_cutoff, Stage::xtc, Stage::temperature}},
          .temperature = 1.1,
          .dynatemp_range = 0.2,
          .dynatemp_exponent = 1.3,
          .top_k = 30,
          .top_p = 0.97,
          .min_p = 0.01,
          .top_n_sigma = 3.5,
          .typical_p = 0.98,
          .top_a = 0.02,
          .epsilon_cutoff = 0.0003,
          .eta_cutoff = 0.0004,
          .xtc_probability = 0.3,
          .xtc_threshold = 0.08,
          .min_keep = 4,
          .mirostat = 2,
          .mirostat_tau = 4.5,
          .mirostat_eta = 0.35,
          .adaptive_target = 0.25,
          .adaptive_decay = 0.7,
          .logit_bias = {{3, 0.5F}, {9, -1.25F}},
          .repetition_penalty = 1.05,
          .frequency_penalty = 0.11,
          .presence_penalty = 0.12,
          .repeat_last_n = 20,
          .dry_multiplier = 0.8,
          .dry_base = 1.5,
          .dry_allowed_length = 1,
          .dry_penalty_last_n = 50,
          .dry_sequence_breaker_ids = {{5, 11}},
          .dry_sequence_breakers = {{"e", "zz"}},
          .allowed_token_ids = {{0, 1, 3, 4, 6, 7, 9, 11, 14, 15, 18, 21, 24, 28, 31, 38, 42, 45}},
          .bad_words_ids = {{0}, {4, 7}},
          .no_repeat_ngram_size = 3,
          .max_tokens = 40,
          .min_tokens = 17,
          .ignore_eos = true,
          .stop_token_ids = {44},
          .stop_sequences = {{2, 2}, {40}},
          .stop = {"abz", "ez"},
          .logprobs = 6,
          .logprobs_mode = LogprobsMode::processed,
          .length_penalty = 0.6,
          .early_stopping = true};
}

/// A line for each event from position `first`, until `end` or the end of the sequence.
inline std::string tell(Sampler& sampler, SequenceId sequence, std::int32_t first,
                        std::int32_t end = 1000) {
  std::string lines;
  for (std::int32_t position = first; position < end; ++position) {
    const Event event = draw(sampler, {sequence}, logits(position));
    must(event.status);
    lines += std::to_string(event.token.value()) + " '" + event.text + "'";
    if (const auto& steering = event.steering) {
      for (const float value : {steering->mirostat_mu, steering->adaptive_mean}) {
        lines += " " + std::to_string(std::bit_cast<std::uint32_t>(value));
      }
    }
    if (event.finish == Finish::none) {
      lines += '\n';
    } else {
      return lines + (event.finish == Finish::stop ? " stop\n" : " length\n");
    }
  }
  return lines;
}

}  // namespace tombola::testing::story
