#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tombola/log_level.hpp"
#include "tombola/stats.hpp"
#include "tombola/status.hpp"

namespace tombola {

/// The CPU kernels to use. Every choice gives the same tokens.
enum class Isa : std::uint8_t { automatic, scalar };

struct RuntimeOptions {
  /// Threads for the sampler actors. 0 starts no threads at all. The default follows the cores that
  /// the process may use, and leaves some to the model.
  std::optional<std::int32_t> workers;
  Isa isa = Isa::automatic;
  /// Called from any thread, one message at a time. Without it nothing is logged.
  std::function<void(LogLevel, std::string_view)> log;
  LogLevel log_level = LogLevel::info;
  /// Keeps this many of the latest spans for `Runtime::trace_json`, at 64 bytes each. 0 is off.
  std::int32_t trace_spans = 0;
};

/// The actors and their threads, shared by any number of `Sampler`s and `Generator`s. Copies refer
/// to the same threads, which stop when their last user is gone. Safe to use from any thread.
///
/// Destroying the last copy waits for the shutdowns that callbacks have begun. In a child of
/// `fork`, a runtime and all that was made from it refuse every call, and can be destroyed.
class Runtime {
 public:
  static Result<Runtime> create(RuntimeOptions options = {});

  std::int32_t workers() const;

  /// It delays no step. Each number is exact, but they are not all read at one instant.
  Stats stats() const;

  /// The latest spans as Chrome trace JSON, which Perfetto opens. It needs `trace_spans`.
  Result<std::string> trace_json() const;

 private:
  friend class Sampler;
  friend class Generator;
  struct State;
  explicit Runtime(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

}  // namespace tombola
