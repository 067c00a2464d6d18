// The one file that includes CLI11, which is slow to compile. A command is a struct of options, an
// `add_` function here that binds them, and a `run_` function in a file of its own.

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>

#include "cli/exit_status.hpp"

namespace tombola::cli {
namespace {

int run(int argc, char** argv) {
  CLI::App app("A token sampler for LLM engines", "tombola");
  app.set_version_flag("--version", TOMBOLA_VERSION);
  app.require_subcommand(1);

  // Each command's callback runs it and leaves its exit status here.
  int status = exit_ok;

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_ok : exit_wrong_call;
  }
  return status;
}

}  // namespace
}  // namespace tombola::cli

int main(int argc, char** argv) {
  try {
    return tombola::cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "tombola: " << error.what() << '\n';
    return tombola::cli::exit_failed;
  }
}
