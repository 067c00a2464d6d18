#include "adapters/llama/log.hpp"

#include <llama.h>

#include <utility>

#include "tombola/llama_model.hpp"

namespace tombola {
namespace {

// The first error names the cause; those after it only say that their callers failed too.
thread_local std::string first_error;

void keep_first_error(ggml_log_level level, const char* text, void* /*context*/) {
  if (level != GGML_LOG_LEVEL_ERROR || !first_error.empty()) return;
  first_error = text;
  first_error.erase(first_error.find_last_not_of('\n') + 1);
}

}  // namespace

void silence_llama_log() { llama_log_set(keep_first_error, nullptr); }

void llama::clear_logged_error() { first_error.clear(); }

Status llama::failure(Code code, std::string message) {
  if (!first_error.empty()) message += " (" + std::exchange(first_error, {}) + ")";
  return {code, std::move(message)};
}

}  // namespace tombola
