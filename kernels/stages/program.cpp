#include "kernels/stages/program.hpp"

#include <algorithm>
#include <span>

#include "protocol/dialect_rules.hpp"
#include "protocol/effects.hpp"

namespace tombola::kernels {
namespace {

using enum Stage;

/// How many tokens to look for first when a threshold will decide.
constexpr std::int32_t threshold_count_hint = 32;

std::int32_t top_k_of(const Params& params) {
  const bool has_floor = params.top_k > 0 && rules_of(params).top_k_honours_min_keep;
  return has_floor ? std::max(params.top_k, params.min_keep) : params.top_k;
}

bool is_on(Stage stage, const Params& params, std::int32_t vocabulary_size) {
  if (stage == temperature) return params.temperature != 1 || params.dynatemp_range > 0;
  if (params.mirostat != 0) return false;
  switch (stage) {
    case top_k: return params.top_k > 0 && top_k_of(params) < vocabulary_size;
    case top_p: return params.top_p < 1;
    case min_p: return params.min_p > 0;
    case top_n_sigma: return params.top_n_sigma > 0;
    case typical_p: return params.typical_p < 1;
    case top_h: return params.top_h > 0;
    case top_a: return params.top_a > 0;
    case epsilon_cutoff: return params.epsilon_cutoff > 0;
    case eta_cutoff: return params.eta_cutoff > 0;
    case xtc: return params.xtc_probability > 0;
    default: return false;
  }
}

std::uint64_t share_of(double probability) {
  return probability < 1 ? static_cast<std::uint64_t>(probability * 0x1p64) : ~std::uint64_t{0};
}

std::int32_t top_logprobs_of(const Params& params, std::int32_t vocabulary_size) {
  if (!params.logprobs) return -1;
  return *params.logprobs < 0 ? vocabulary_size : std::min(*params.logprobs, vocabulary_size);
}

bool is_greedy(const Program& program) { return program.scale == 0 && program.dynatemp_range == 0; }

/// A greedy temperature makes every later stage idle, and earlier ones too unless one can drop the
/// best token.
void drop_idle_stages(Program& program) {
  auto* const begin = program.stages.begin();
  auto* const end = begin + program.stage_count;
  auto* const greedy = std::find(begin, end, temperature);
  if (greedy == end || !is_greedy(program)) return;
  if (std::any_of(begin, greedy, [](Stage stage) { return stage == typical_p || stage == xtc; })) {
    program.stage_count = static_cast<std::uint8_t>(greedy - begin + 1);
  } else {
    program.stages[0] = temperature;
    program.stage_count = 1;
  }
}

Opening opening_of(const Program& program) {
  float scale = scale_at(1);
  const auto weighed = [&] { return Opening{.mass_scale = scale >= min_block_scale ? scale : 0}; };
  for (const Stage stage : std::span(program.stages).first(program.stage_count)) {
    switch (stage) {
      case temperature:
        if (is_greedy(program) || program.dynatemp_range > 0) return {};
        scale = program.scale;
        break;
      case top_k: return {.count = program.top_k};
      case top_h: return {.count = top_h_candidates};
      case min_p: return {.count = std::max(threshold_count_hint, program.min_keep)};
      case top_n_sigma:
      case typical_p:
      case eta_cutoff: return {};
      default: return weighed();
    }
  }
  return program.mirostat == 1 ? Opening{.count = 100} : weighed();
}

}  // namespace

Program compile_program(const Params& params, std::int32_t vocabulary_size) {
  Program program{
      .mirostat = static_cast<std::uint8_t>(params.mirostat),
      .vocabulary_size = vocabulary_size,
      .top_k = top_k_of(params),
      .min_keep = params.min_keep,
      .top_logprobs = top_logprobs_of(params, vocabulary_size),
      .processed_logprobs = params.logprobs_mode == LogprobsMode::processed,
      .return_entropy = params.return_entropy,
      .fills_event_lists = params.return_sampling_mask || !params.logprob_token_ids.empty(),
      .scale = params.temperature == 0 ? 0 : scale_at(params.temperature),
      .temperature = narrowed(params.temperature),
      .dynatemp_range = narrowed(params.dynatemp_range),
      .dynatemp_exponent = narrowed(params.dynatemp_exponent),
      .log2_min_p = narrowed(portable_log2(params.min_p)),
      .top_n_sigma = narrowed(params.top_n_sigma),
      .top_h = narrowed(params.top_h),
      .top_p = share_of(params.top_p),
      .typical_p = share_of(params.typical_p),
      .top_a = params.top_a,
      .epsilon_cutoff = params.epsilon_cutoff,
      .eta_cutoff = params.eta_cutoff,
      .xtc_threshold = params.xtc_threshold,
      .xtc_probability = narrowed(params.xtc_probability),
      .mirostat_tau = narrowed(params.mirostat_tau),
      .mirostat_eta = narrowed(params.mirostat_eta),
      .adaptive_target = params.mirostat != 0 ? -1 : narrowed(params.adaptive_target),
      .adaptive_decay = narrowed(params.adaptive_decay),
  };
  for (const Stage stage : stage_order(params)) {
    if (is_on(stage, params, vocabulary_size)) program.stages.at(program.stage_count++) = stage;
  }
  drop_idle_stages(program);
  const bool leaves_one_token = is_greedy(program) && is_listed(params, temperature);
  program.gumbel = params.draw == DrawMethod::gumbel && !leaves_one_token && params.beam_width == 1;
  if (leaves_one_token && program.processed_logprobs && !program.has_steering() &&
      (params.logprobs || !params.logprob_token_ids.empty()) &&
      rules_of(params).greedy_reports_edited_row) {
    program.pick = Pick::best;
    --program.stage_count;  // The temperature, which is the last stage by now.
  }
  program.opening = opening_of(program);
  return program;
}

}  // namespace tombola::kernels
