#include "bench/workloads.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "bench/suite.hpp"

namespace tombola::bench {
namespace {

bool set_rare_stage(std::string_view name, Params& params) {
  if (name == "typical_p") {
    params.typical_p = 0.9;
  } else if (name == "top_n_sigma") {
    params.top_n_sigma = 1.5;
  } else if (name == "top_a") {
    params.top_a = 0.1;
  } else if (name == "epsilon") {
    params.epsilon_cutoff = 3e-4;
  } else if (name == "eta") {
    params.eta_cutoff = 3e-4;
  } else if (name == "xtc") {
    params.min_p = 0.02;
    params.xtc_probability = 1;
  } else if (name == "dynatemp") {
    params.dynatemp_range = 0.3;
  } else if (name == "mirostat_1" || name == "mirostat_2") {
    params.mirostat = name == "mirostat_1" ? 1 : 2;
  } else if (name == "adaptive_p") {
    params.min_p = 0.02;
    params.adaptive_target = 0.5;
  } else {
    return false;
  }
  return true;
}

Params nominal_params(std::string_view name) {
  Params params;
  params.temperature = name == "greedy" ? 0 : 0.8;
  if (name == "greedy" || name == "temperature" || set_rare_stage(name, params)) return params;
  if (name == "min_p") {
    params.min_p = 0.05;
    return params;
  }
  params.top_p = 0.95;
  if (name == "top_p") return params;
  params.top_k = 40;
  if (name == "logprobs") params.logprobs = 20;
  if (name == "top_k" || name == "logprobs") return params;
  params.repetition_penalty = 1.1;
  params.frequency_penalty = 0.1;
  params.presence_penalty = 0.1;
  params.repeat_last_n = -1;
  if (name == "penalties") return params;
  require(name == "dry", "no case is named " + std::string(name));
  params.dry_multiplier = 0.8;
  return params;
}

/// Moves each setting that is on by up to a quarter of its distance from off; the temperature
/// by up to an eighth.
void vary(Params& params, std::int32_t row) {
  std::mt19937 random(static_cast<std::uint32_t>(row));
  std::uniform_real_distribution<double> factor(0.75, 1.25);
  params.temperature *= 1 + (factor(random) - 1) / 2;
  params.top_k = static_cast<std::int32_t>(params.top_k * factor(random));
  params.top_p = 1 - (1 - params.top_p) * factor(random);
  params.min_p *= factor(random);
  params.repetition_penalty = 1 + (params.repetition_penalty - 1) * factor(random);
  params.frequency_penalty *= factor(random);
  params.presence_penalty *= factor(random);
  params.dry_multiplier *= factor(random);
}

}  // namespace

std::vector<Token> zipf_history(std::int32_t length, std::int32_t vocabulary, std::uint64_t seed) {
  // The harmonic sum up to r is close to ln(r + 1/2) + 0.577, which inverts without a table.
  constexpr double euler = 0.5772156649;
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> mass(0, std::log(vocabulary + 0.5) + euler);
  std::vector<Token> history(static_cast<std::size_t>(length));
  for (Token& token : history) {
    token = std::min(static_cast<Token>(std::exp(mass(random) - euler) - 0.5), vocabulary - 1);
  }
  return history;
}

std::vector<Token> looping_history(std::int32_t length) {
  std::vector<Token> history(static_cast<std::size_t>(length), 7);
  return history;
}

const std::vector<std::string>& common_cases() {
  static const std::vector<std::string> names = {"greedy", "temperature", "top_k", "top_p",
                                                 "min_p",  "penalties",   "dry"};
  return names;
}

const std::vector<std::string>& rare_cases() {
  static const std::vector<std::string> names = {
      "typical_p", "top_n_sigma", "top_a",      "epsilon",    "eta",
      "xtc",       "dynatemp",    "mirostat_1", "mirostat_2", "adaptive_p"};
  return names;
}

std::string case_of_row(std::string_view case_name, std::int32_t row) {
  if (case_name != "mixed") return std::string(case_name);
  // Starts at top_p, so that a batch of one is not the easiest case.
  return common_cases()[static_cast<std::size_t>(row + 3) % common_cases().size()];
}

Params case_params(std::string_view case_name, std::int32_t row) {
  Params params = nominal_params(case_of_row(case_name, row));
  if (case_name == "mixed") vary(params, row);
  params.seed = 1000 + static_cast<std::uint64_t>(row);
  return params;
}

std::int32_t history_length(std::string_view case_name, std::int32_t row) {
  const std::string name = case_of_row(case_name, row);
  if (name == "dry") return 32'768;
  return name == "penalties" ? 4'096 : 0;
}

Request case_request(std::string_view case_name, std::int32_t vocabulary, std::int32_t row) {
  return {.params = case_params(case_name, row),
          .prompt = zipf_history(history_length(case_name, row), vocabulary,
                                 static_cast<std::uint64_t>(row) + 1)};
}

}  // namespace tombola::bench
