// Tombola drives, with llama.cpp as its forward pass. Usage: example-llama-model MODEL.gguf

#include <chrono>
#include <iostream>
#include <tombola/llama_model.hpp>
#include <vector>

#include "must.hpp"

using namespace tombola;

const char* model_path = nullptr;

void run() {
  silence_llama_log();
  const Runtime runtime = must(Runtime::create());
  const Params params{.temperature = 0, .max_tokens = 4};

  const auto model = must(LlamaModel::load({.path = model_path, .max_sequences = 2}));
  Generator generator = must(Generator::create(runtime, *model, model->generator_options()));
  must(generator.submit({.params = params, .prompt = must(model->tokenize("Once upon"))}));

  std::vector<Event> events;
  while (events.empty() || events.back().finish == Finish::none) {
    generator.receive(events, std::chrono::seconds(1));
    for (const Event& event : events) {
      must(event.status);
      std::cout << event.text;
    }
  }
  std::cout << '\n';
}

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: example-llama-model MODEL.gguf\n";
    return 2;
  }
  model_path = arguments[1];
  return exit_status_of(run);
}
