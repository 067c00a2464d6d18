// Runs when the library is loaded, and stops a server whose llama.cpp it does not know.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "adapters/llama/server/stock.hpp"

namespace tombola::llama::server {
namespace {

/// Packagers lose llama.cpp's build number, so a version is known by that of its ggml.
constexpr std::array<std::string_view, 2> tested_versions{"0.12.0", "1.0.0"};
constexpr const char* tested_builds =
    "build 9222 (ggml 0.12.0) and that of llama-cpp-python 0.3.38 (ggml 1.0.0)";

// Exit statuses, which tombola-llama-server reads.
constexpr int refused = 78;
constexpr int passed_check = 79;

bool is_set(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

[[noreturn]] void refuse(const std::string& reason) {
  say(reason);
  std::_Exit(refused);
}

[[gnu::constructor]] void check_version() {
  // A script that starts the server inherits this library, and so does a tool that the server runs.
  if (stock<llama_model_free>() == nullptr) return;

  if (stock<common_sampler_init>() == nullptr || stock<common_sampler_sample>() == nullptr ||
      stock<common_sampler_get_candidates>() == nullptr) {
    refuse(std::string("this program does not sample through a libllama-common.so that Tombola "
                       "knows. It needs a llama.cpp with shared libraries, such as ") +
           tested_builds);
  }
  auto* const ask_version = reinterpret_cast<const char* (*)()>(dlsym(RTLD_NEXT, "ggml_version"));
  const std::string version = ask_version != nullptr ? ask_version() : "of no known version";
  // A build from a commit between two releases has a suffix, as in "1.0.0-dev".
  const std::string release = version.substr(0, version.find('-'));
  if (std::ranges::count(tested_versions, release) == 0 && !is_set("TOMBOLA_UNTESTED_LLAMA")) {
    refuse("this llama.cpp has ggml " + version + ", and Tombola is tested only with " +
           tested_builds + ". To try it all the same, set TOMBOLA_UNTESTED_LLAMA=1");
  }
  if (is_set("TOMBOLA_CHECK_ONLY")) std::_Exit(passed_check);
  say("version " TOMBOLA_VERSION " samples for this llama.cpp (ggml " + version + ")");
}

}  // namespace
}  // namespace tombola::llama::server
