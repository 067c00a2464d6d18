// The one file that includes CLI11, which is slow to compile. A command is a struct of options, an
// `add_` function here that binds them, and a `run_` function in a file of its own.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <iostream>

#include "cli/exit_status.hpp"
#include "cli/generate/generate.hpp"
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

void add_trace(CLI::App& command, std::optional<std::string>& path) {
  command.add_option("--trace", path, "Write a trace that opens in Perfetto")->type_name("FILE");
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
  add_trace(*command, options.trace);
  command->callback([&] { status = run_simulate(options); });
}

void add_generate(CLI::App& app, GenerateOptions& options, int& status) {
  CLI::App* command = app.add_subcommand("generate", "Generate text with a llama.cpp model");
  // CLI11 would split the prompt "[a, b]" as a list. A validator sees each one before that, and
  // then the pieces, which the callback drops.
  command->validate_positionals();
  const CLI::Option* prompts = command->add_option("PROMPT", "Texts to continue, all at once")
                                   ->expected(1, -1)
                                   ->allow_extra_args()
                                   ->check([&](const std::string& prompt) {
                                     options.prompts.push_back(prompt);
                                     return std::string();
                                   });
  command->add_option("--params", options.params, "Sampling parameters, as JSON");
  command->add_option("--model", options.model, "A GGUF file")->envname("TOMBOLA_MODEL");
  command->add_flag("--chat", options.chat, "Answer each prompt, in the model's chat template");
  command->add_option("--context", options.context_tokens, "The longest sequence, in tokens");
  command->add_option("--cache", options.cache_tokens, "Tokens in the KV cache of all sequences");
  command->add_option("--threads", options.threads, "Threads of the forward pass");
  command->add_option("--workers", options.workers, "Sampler actors");
  add_trace(*command, options.trace);
  command->callback([&, command, prompts] {
    options.prompts.resize(std::ranges::count(command->parse_order(), prompts));
    status = run_generate(options);
  });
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
  GenerateOptions generate;
  add_generate(app, generate, status);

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
