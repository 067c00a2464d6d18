#include <algorithm>

#include "protocol/effects.hpp"
#include "protocol/enum_names.hpp"
#include "protocol/parameters.hpp"
#include "protocol/request_checks.hpp"

namespace tombola {
namespace {

using Warnings = std::vector<std::string>;

std::string no_effect(std::string_view field, std::string_view reason) {
  return std::string(field) + " has no effect: " + std::string(reason);
}

void warn_of_stages(const Params& params, Warnings& warnings) {
  constexpr std::string_view replaced = "mirostat replaces it";
  for (const Parameter& parameter : parameters()) {
    if (!parameter.stage || !parameter.is_set(params)) continue;
    const Stage stage = *parameter.stage;
    if (is_replaced(params, stage)) {
      warnings.push_back(no_effect(parameter.name, replaced));
    } else if (!is_listed(params, stage)) {
      warnings.push_back(no_effect(parameter.name, "samplers leaves out its stage"));
    }
  }
  if (params.mirostat != 0 && params.adaptive_target >= 0) {
    warnings.push_back(no_effect("adaptive_target", replaced));
  }
}

void warn_of_order(const Params& params, Warnings& warnings) {
  if (!params.samplers) return;
  const auto first_stage = std::ranges::find_if_not(*params.samplers, is_edit);
  for (auto late = first_stage; late != params.samplers->end(); ++late) {
    if (!is_edit(*late)) continue;
    warnings.push_back("samplers lists " + std::string(spelling(*late)) + " after " +
                       std::string(spelling(*first_stage)) + ", but edits always run first");
  }
  const auto dry = std::ranges::find(*params.samplers, Stage::dry);
  if (dry < first_stage && std::find(dry, first_stage, Stage::penalties) != first_stage) {
    warnings.emplace_back("samplers lists dry before penalties, but penalties run first");
  }
}

void warn_of_tuning(const Params& params, Warnings& warnings) {
  for (const Parameter& parameter : parameters()) {
    const Feature& feature = parameter.tunes;
    if (feature.why_off.empty() || !feature.is_off(params) || !parameter.is_set(params)) continue;
    warnings.push_back(no_effect(parameter.name, feature.why_off));
  }
}

}  // namespace

std::vector<std::string> warnings_for(const Params& params) {
  Warnings warnings;
  warn_of_stages(params, warnings);
  warn_of_order(params, warnings);
  warn_of_tuning(params, warnings);
  if (params.host_decides_end && detects_repetition(params) &&
      params.repetition_action == RepetitionAction::stop) {
    warnings.push_back(no_effect("repetition_detection", "host_decides_end is set"));
  }
  return warnings;
}

}  // namespace tombola
