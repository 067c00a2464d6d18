#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace tombola::testing {

struct Cost {
  double cpu_ms = 0;
  double peak_mib = 0;  ///< Of the heap, above what it held before.
};

/// Runs `work` under the system's own caps. Past 1 GiB more address space, allocations fail. Past
/// 20 s of processor time, the process is killed.
Cost run_capped(const std::function<void()>& work);

inline std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  all.reserve(text.size() * count);
  for (std::size_t i = 0; i < count; ++i) all += text;
  return all;
}

}  // namespace tombola::testing
