#pragma once

// The fuzz targets. Each takes any bytes, and throws if the library breaks a promise on them.

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace tombola::fuzz {

using Seeds = std::vector<std::string>;

/// Each returns whether the input got past the checks and a token was drawn.
bool run_params(std::string_view body);
bool run_replay(std::string_view file);
bool run_snapshot(std::string_view bytes);
bool run_c_api(std::string_view program);

Seeds params_seeds();
Seeds replay_seeds();
Seeds snapshot_seeds();
Seeds c_api_seeds();

struct Target {
  std::string_view name;
  bool (*run)(std::string_view);
  Seeds (*seeds)();
};

inline constexpr auto targets = std::to_array<Target>({{"params", run_params, params_seeds},
                                                       {"replay", run_replay, replay_seeds},
                                                       {"snapshot", run_snapshot, snapshot_seeds},
                                                       {"c-api", run_c_api, c_api_seeds}});

}  // namespace tombola::fuzz
