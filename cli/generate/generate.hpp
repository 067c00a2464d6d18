#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tombola::cli {

struct GenerateOptions {
  std::vector<std::string> prompts;
  std::string params = "{}";
  std::string model;
  bool chat = false;
  std::optional<std::int32_t> context_tokens;
  std::optional<std::int32_t> cache_tokens;
  std::optional<std::int32_t> threads;
  std::optional<std::int32_t> workers;
  std::optional<std::string> trace;
};

/// Returns the exit status.
int run_generate(const GenerateOptions& options);

}  // namespace tombola::cli
