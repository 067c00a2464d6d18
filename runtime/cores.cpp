#include "runtime/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <thread>

namespace tombola {
namespace {

constexpr std::int32_t max_default_workers = 16;

/// No quota is written as "max" in v2 and as -1 in v1.
std::optional<std::int32_t> quota_in(const std::string& directory, bool unified) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (unified) {
    std::ifstream(directory + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(directory + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(directory + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<std::int32_t>(
      std::min<std::int64_t>((quota - 1) / period + 1, std::numeric_limits<std::int32_t>::max()));
}

}  // namespace

std::optional<std::int32_t> cgroup_cores(const std::string& root) {
  std::optional<std::int32_t> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "number:controllers:path", and v2 names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may see its own group as the root of the mount, so that is tried too.
    for (;;) {
      if (const auto cores = quota_in(mount + path, unified)) {
        tightest = std::min(*cores, tightest.value_or(*cores));
      }
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

std::int32_t usable_cores() {
  cpu_set_t mask;
  const std::int32_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                                 ? CPU_COUNT(&mask)
                                 : static_cast<std::int32_t>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cores, cgroup_cores().value_or(cores)));
}

std::int32_t default_workers(std::int32_t cores) {
  return std::min(cores / 2, max_default_workers);
}

}  // namespace tombola
