#pragma once

#include <array>

#include "kernels/stages/query.hpp"
#include "tombola/request.hpp"

namespace tombola::kernels {

/// Top-H looks at this many of the best tokens, as transformers does.
inline constexpr std::int32_t top_h_candidates = 100;

/// How the token is chosen from the survivors of the stages.
enum class Pick : std::uint8_t {
  draw,
  best,                   ///< Greedy, while the processed logprobs still describe all survivors.
  best_with_raw_logprob,  ///< The same, but the token's own logprob is the raw one.
};

/// A request's stages, with those that are off left out. It is copied to the device as it is.
struct Program {
  static constexpr int max_stages = 11;

  std::array<Stage, max_stages> stages{};
  std::uint8_t stage_count = 0;
  std::uint8_t mirostat = 0;
  Pick pick = Pick::draw;
  Opening opening;
  std::int32_t vocabulary_size = 0;
  std::int32_t top_k = 0;
  std::int32_t min_keep = 0;
  std::int32_t top_logprobs = -1;  ///< Negative reports none.
  bool processed_logprobs = false;
  bool return_entropy = false;
  bool fills_event_lists = false;  ///< The request wants its survivors, or named logprobs.
  bool gumbel = false;             ///< The token is drawn by a race (race.hpp).

  float scale = 0;  ///< Of the temperature stage. 0 is greedy.
  float temperature = 1;
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;
  float log2_min_p = 0;
  float top_n_sigma = 0;
  float top_h = 0;
  std::uint64_t top_p = 0;  ///< Over 2^64.
  std::uint64_t typical_p = 0;
  double top_a = 0;
  double epsilon_cutoff = 0;
  double eta_cutoff = 0;
  double xtc_threshold = 0;
  float xtc_probability = 0;
  float mirostat_tau = 0;
  float mirostat_eta = 0;
  float adaptive_target = -1;
  float adaptive_decay = 0;

  TOMBOLA_SHARED bool has_steering() const { return mirostat != 0 || adaptive_target >= 0; }

  /// Whether `apply_common_stage` runs it.
  TOMBOLA_SHARED bool is_common(Stage stage) const {
    if (stage == Stage::temperature) return dynatemp_range == 0;
    return stage == Stage::top_k || stage == Stage::top_p || stage == Stage::min_p;
  }

  /// A sampler changes only one number of the steering, so only that is kept for each token.
  float moving_part(const Steering& steering) const {
    return mirostat != 0 ? steering.mirostat_mu : steering.adaptive_mean;
  }

  Steering with_moving_part(Steering steering, float value) const {
    (mirostat != 0 ? steering.mirostat_mu : steering.adaptive_mean) = value;
    return steering;
  }

  Steering initial_steering() const { return {saturated(2 * mirostat_tau), adaptive_target}; }
};

/// `params` has passed `validate`.
Program compile_program(const Params& params, std::int32_t vocabulary_size);

}  // namespace tombola::kernels
