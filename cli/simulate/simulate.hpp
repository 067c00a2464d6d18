#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tombola::cli {

struct SimulateOptions {
  std::int32_t requests = 256;
  std::int32_t batch = 64;
  std::string case_name = "mixed";
  std::optional<std::int32_t> history;  ///< Without it, prompts differ in length.
  std::optional<std::int32_t> tokens;   ///< Without it, outputs differ in length.
  double forward_ms = 5;
  std::string device = "cpu";
  std::optional<std::int32_t> workers;
  bool half_batches = false;
  std::uint64_t seed = 1;
  std::optional<std::string> trace;
};

/// The values of `case_name`.
std::vector<std::string> simulate_cases();

/// Serves requests with the simulated model, and reports on standard output. Returns the exit
/// status.
int run_simulate(const SimulateOptions& options);

}  // namespace tombola::cli
