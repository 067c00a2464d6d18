#pragma once

#include <string>

#include "tombola/status.hpp"

namespace tombola::llama {

/// Forgets what llama.cpp has logged on this thread.
void clear_logged_error();

/// A failure whose message ends with the first error logged since, if the log is ours.
Status failure(Code code, std::string message);

}  // namespace tombola::llama
