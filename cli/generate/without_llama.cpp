#include <iostream>

#include "cli/exit_status.hpp"
#include "cli/generate/generate.hpp"

namespace tombola::cli {

int run_generate(const GenerateOptions& /*options*/) {
  std::cerr << "tombola: this build has no llama.cpp. Run './dev generate', which installs it and "
               "builds again, or give CMake an installation with -DLlama_ROOT=PREFIX.\n";
  return exit_wrong_call;
}

}  // namespace tombola::cli
