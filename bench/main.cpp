#include <CLI/CLI.hpp>
#include <iostream>

#include "bench/suite.hpp"

namespace {

constexpr int failed = 1;
constexpr int wrong_call = 2;

int run_command(int argc, char** argv) {
  using namespace tombola::bench;
  RunOptions options;
  CLI::App app("Times Tombola beside its peers. Every answer is checked before it is timed.");
  std::string names;
  for (const auto& [name, suite] : suites()) names += (names.empty() ? "" : ", ") + name;
  app.add_option("SUITE", options.suite, "One of: " + names)->required();
  app.add_flag("--json", options.json, "Print a JSON line for each cell");
  app.add_flag("--quick", options.quick, "Run only the cells that have a target");
  app.add_option("--isa", options.isa, "For the cpu suite: auto, scalar, neon, avx2 or avx512");
  const auto add_filter = [&](const std::string& flag, auto& list, const std::string& example) {
    app.add_option(flag, list, "Only these, as in " + example)
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  add_filter("--case", options.filter.cases, "top_k,dry");
  add_filter("--logits", options.filter.logits, "confident,flat");
  add_filter("--dtype", options.filter.dtypes, "f32,bf16");
  add_filter("--batch", options.filter.batches, "1,256");
  add_filter("--vocab", options.filter.vocabs, "128256");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_call;
  }

  const auto suite = suites().find(options.suite);
  if (suite == suites().end()) {
    std::cerr << "tombola-bench: this build has no suite '" << options.suite << "', only " << names
              << '\n';
    return wrong_call;
  }
  Run run(options, std::cout);
  suite->second(run);
  if (run.cells() == 0) {
    std::cerr << "tombola-bench: no cell of '" << options.suite << "' matches the filter\n";
    return wrong_call;
  }
  return run.failures() == 0 ? 0 : failed;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_command(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "tombola-bench: " << error.what() << '\n';
    return failed;
  }
}
