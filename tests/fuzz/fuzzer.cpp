// libFuzzer's entry points. `./dev fuzz` runs it as: tombola-fuzz --TARGET CORPUS [OPTIONS]

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.hpp"

namespace {

const tombola::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

/// libFuzzer ignores an argument that begins with two dashes. A corpus folder gets the seeds.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const tombola::fuzz::Target& target : tombola::fuzz::targets) {
    if (*count > 2 && (*arguments)[1] == "--" + std::string(target.name)) chosen = &target;
  }
  if (chosen == nullptr) {
    std::cerr << "Usage: tombola-fuzz --params|--replay|--snapshot|--c-api FOLDER|FILE [OPTIONS]\n";
    std::exit(2);
  }
  const std::filesystem::path corpus = (*arguments)[2];
  if (!is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
