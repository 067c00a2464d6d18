#include <algorithm>

#include "protocol/effects.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/stage_names.hpp"

namespace tombola {
namespace {

struct Setting {
  std::string_view field;
  bool is_set;
};

class Warnings {
 public:
  /// If `applies`, warns of each of the settings that is set.
  void idle(bool applies, std::string_view reason, std::initializer_list<Setting> settings) {
    if (!applies) return;
    for (const Setting& setting : settings) {
      if (!setting.is_set) continue;
      list.push_back(std::string(setting.field) + " has no effect: " + std::string(reason));
    }
  }

  std::vector<std::string> list;
};

bool is_edit(Stage stage) { return stage == Stage::penalties || stage == Stage::dry; }

void warn_of_stages(const Params& params, Warnings& warnings) {
  const auto stage = [&](Stage which, std::string_view field, bool is_set) {
    const bool replaced = params.mirostat != 0 && which != Stage::temperature && !is_edit(which);
    warnings.idle(replaced || !is_listed(params, which),
                  replaced ? "mirostat replaces it" : "samplers leaves out its stage",
                  {{field, is_set}});
  };
  stage(Stage::temperature, "temperature", params.temperature != 1);
  stage(Stage::temperature, "dynatemp_range", params.dynatemp_range > 0);
  stage(Stage::top_k, "top_k", params.top_k > 0);
  stage(Stage::top_p, "top_p", params.top_p < 1);
  stage(Stage::min_p, "min_p", params.min_p > 0);
  stage(Stage::top_n_sigma, "top_n_sigma", params.top_n_sigma > 0);
  stage(Stage::typical_p, "typical_p", params.typical_p < 1);
  stage(Stage::top_a, "top_a", params.top_a > 0);
  stage(Stage::epsilon_cutoff, "epsilon_cutoff", params.epsilon_cutoff > 0);
  stage(Stage::eta_cutoff, "eta_cutoff", params.eta_cutoff > 0);
  stage(Stage::xtc, "xtc_probability", params.xtc_probability > 0);
  stage(Stage::penalties, "repetition_penalty", params.repetition_penalty != 1);
  stage(Stage::penalties, "frequency_penalty", params.frequency_penalty != 0);
  stage(Stage::penalties, "presence_penalty", params.presence_penalty != 0);
  stage(Stage::dry, "dry_multiplier", params.dry_multiplier != 0);
  warnings.idle(params.mirostat != 0, "mirostat replaces it",
                {{"adaptive_target", params.adaptive_target >= 0}});
}

void warn_of_order(const Params& params, Warnings& warnings) {
  if (!params.samplers) return;
  const auto first_stage = std::ranges::find_if_not(*params.samplers, is_edit);
  for (auto late = first_stage; late != params.samplers->end(); ++late) {
    if (!is_edit(*late)) continue;
    warnings.list.push_back("samplers lists " + std::string(name(*late)) + " after " +
                            std::string(name(*first_stage)) + ", but edits always run first");
  }
  const auto dry = std::ranges::find(*params.samplers, Stage::dry);
  if (dry < first_stage && std::find(dry, first_stage, Stage::penalties) != first_stage) {
    warnings.list.emplace_back("samplers lists dry before penalties, but penalties run first");
  }
}

/// Settings that only tune a feature which is off.
void warn_of_tuning(const Params& params, Warnings& warnings) {
  const Params defaults;
  const auto changed = [&](std::string_view field, auto member) {
    return Setting{field, params.*member != defaults.*member};
  };
  warnings.idle(params.dynatemp_range == 0, "dynatemp_range is 0",
                {changed("dynatemp_exponent", &Params::dynatemp_exponent)});
  warnings.idle(params.xtc_probability == 0, "xtc_probability is 0",
                {changed("xtc_threshold", &Params::xtc_threshold)});
  warnings.idle(params.mirostat == 0, "mirostat is 0",
                {changed("mirostat_tau", &Params::mirostat_tau),
                 changed("mirostat_eta", &Params::mirostat_eta)});
  warnings.idle(params.adaptive_target < 0, "adaptive_target is off",
                {changed("adaptive_decay", &Params::adaptive_decay)});
  warnings.idle(penalty_window(params) == 0, "repeat_last_n is 0",
                {changed("repetition_penalty", &Params::repetition_penalty),
                 changed("frequency_penalty", &Params::frequency_penalty),
                 changed("presence_penalty", &Params::presence_penalty)});
  warnings.idle(params.dry_penalty_last_n == 0, "dry_penalty_last_n is 0",
                {changed("dry_multiplier", &Params::dry_multiplier)});
  warnings.idle(params.dry_multiplier == 0, "dry_multiplier is 0",
                {changed("dry_base", &Params::dry_base),
                 changed("dry_allowed_length", &Params::dry_allowed_length),
                 changed("dry_sequence_breaker_ids", &Params::dry_sequence_breaker_ids),
                 changed("dry_sequence_breakers", &Params::dry_sequence_breakers)});
  warnings.idle(!params.logprobs, "logprobs is not set",
                {changed("logprobs_mode", &Params::logprobs_mode)});
  warnings.idle(params.beam_width == 1, "beam_width is 1",
                {changed("length_penalty", &Params::length_penalty),
                 changed("early_stopping", &Params::early_stopping)});
}

}  // namespace

std::vector<std::string> warnings_for(const Params& params) {
  Warnings warnings;
  warn_of_stages(params, warnings);
  warn_of_order(params, warnings);
  warn_of_tuning(params, warnings);
  return std::move(warnings.list);
}

}  // namespace tombola
