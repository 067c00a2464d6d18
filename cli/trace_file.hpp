#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <utility>

#include "tombola/runtime.hpp"

namespace tombola::cli {

/// A command's `--trace FILE`. Without a path it does nothing.
class TraceFile {
 public:
  explicit TraceFile(std::optional<std::string> path) : path_(std::move(path)) {}

  /// Tries the path before the run that would be wasted, and leaves an earlier trace as it is.
  Status check() const {
    return !path_ || std::ofstream(*path_, std::ios::app) ? Status{} : cannot_write();
  }

  /// For `RuntimeOptions::trace_spans`. This many make some 25 MB of JSON.
  std::int32_t spans() const { return path_ ? 1 << 18 : 0; }

  Status write(const Runtime& runtime) const {
    if (!path_) return {};
    const Result<std::string> json = runtime.trace_json();
    if (!json.ok()) return json.status();
    std::ofstream file(*path_);
    return file << *json << std::flush ? Status{} : cannot_write();
  }

 private:
  Status cannot_write() const {
    return {Code::invalid_argument, "--trace: cannot write to " + *path_};
  }

  std::optional<std::string> path_;
};

}  // namespace tombola::cli
