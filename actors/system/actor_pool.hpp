#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "actors/system/executor.hpp"

namespace tombola::actors {

struct PoolOptions {
  std::int32_t workers = 1;
  bool scalar = false;
  bool sharing = true;                                  ///< See `ThreadOptions::sharing`.
  std::function<void(LogLevel, std::string_view)> log;  ///< Called from any thread.
  std::size_t trace_spans = 0;
};

/// Starts the preprocessor and sampler actors, or none if there are no workers.
std::shared_ptr<Executor> make_executor(PoolOptions options);

}  // namespace tombola::actors
