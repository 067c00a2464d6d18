#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tombola {

/// The tightest CPU quota of the process's cgroups and their ancestors, in cores rounded up. It
/// reads v1 and v2. A test can put another directory in the place of the root.
std::optional<std::int32_t> cgroup_cores(const std::string& root = "");

/// What both the affinity mask and the quota allow.
std::int32_t usable_cores();

/// Half the cores, since a model may need the rest; the caller draws too, so with one core there
/// are none. Past 16, a step gains little from more.
std::int32_t default_workers(std::int32_t cores);

}  // namespace tombola
