#pragma once

#include <iosfwd>
#include <string>

#include "tombola/logits.hpp"
#include "tombola/runtime.hpp"

namespace tombola::cli {

struct ReplayOptions {
  Memory memory = Memory::host;  ///< `device` draws on CUDA device 0.
  RuntimeOptions runtime;
};

/// Answers each line of `input` with a line of `output`, as docs/replay.md describes, and returns
/// how many were not `ok`. Fails only if no line could run.
Result<std::int64_t> replay(std::istream& input, std::ostream& output,
                            const ReplayOptions& options);

/// The command: reads a file, or standard input for "-". Returns the exit status.
int run_replay(const std::string& path, const ReplayOptions& options);

}  // namespace tombola::cli
