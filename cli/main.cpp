// The one file that includes CLI11, which is slow to compile. A command is a struct of options, an
// `add_` function here that binds them, and a `run_` function in a file of its own.

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>

#include "cli/exit_status.hpp"
#include "cli/replay/replay.hpp"
#include "cli/simulate/simulate.hpp"
#include "tombola/limits.hpp"

namespace tombola::cli {
namespace {

struct ReplayArguments {
  std::string path;
  std::string device = "cpu";
  std::string isa = "auto";
  std::optional<std::int32_t> workers;
};

void add_replay(CLI::App& app, ReplayArguments& arguments, int& status) {
  CLI::App* command = app.add_subcommand("replay", "Reproduce and explain draws from JSON Lines");
  command->add_option("FILE", arguments.path, "The lines, or - for standard input")->required();
  command->add_option("--device", arguments.device, "Where to draw")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->capture_default_str();
  command->add_option("--workers", arguments.workers, "Sampler actors; 0 starts no threads");
  command->add_option("--isa", arguments.isa, "The CPU kernels")
      ->check(CLI::IsMember({"auto", "scalar"}))
      ->capture_default_str();
  command->callback([&] {
    status =
        run_replay(arguments.path,
                   {.memory = arguments.device == "cuda" ? Memory::device : Memory::host,
                    .runtime = {.workers = arguments.workers,
                                .isa = arguments.isa == "scalar" ? Isa::scalar : Isa::automatic}});
  });
}

void add_simulate(CLI::App& app, SimulateOptions& options, int& status) {
  CLI::App* command = app.add_subcommand("simulate", "Serve many requests with a simulated model");
  command->option_defaults()->always_capture_default();
  command->add_option("--requests", options.requests, "Requests in all")
      ->check(CLI::Range(1, 1'000'000));
  command->add_option("--batch", options.batch, "Requests at a time")->check(CLI::Range(1, 4096));
  command->add_option("--case", options.case_name, "The requests' parameters")
      ->check(CLI::IsMember(simulate_cases()));
  command->add_option("--history", options.history, "Tokens in a prompt; otherwise 32 to 2048")
      ->check(CLI::Range(1, limits::max_history - 1));
  command->add_option("--tokens", options.tokens, "Tokens in an output; otherwise 32 to 160")
      ->check(CLI::Range(1, limits::max_history));
  command->add_option("--seed", options.seed, "Chooses the requests");
  command->add_option("--forward-ms", options.forward_ms, "The time of a forward pass")
      ->check(CLI::Range(0.0, 10'000.0));
  command->add_option("--device", options.device, "Where the model runs and tokens are drawn")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  command->add_option("--workers", options.workers, "Sampler threads; 0 starts no thread at all")
      ->check(CLI::Range(0, limits::max_workers));
  command->add_flag("--half-batches", options.half_batches,
                    "Draw one half of the batch while the model runs the other");
  command->callback([&] { status = run_simulate(options); });
}

int run(int argc, char** argv) {
  CLI::App app("A token sampler for LLM engines", "tombola");
  app.set_version_flag("--version", TOMBOLA_VERSION);
  app.require_subcommand(1);

  // Each command's callback runs it and leaves its exit status here.
  int status = exit_ok;
  ReplayArguments replay;
  add_replay(app, replay, status);
  SimulateOptions simulate;
  add_simulate(app, simulate, status);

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
