// Continues a prompt with a real model, and drafts by looking up the text so far.

#include "prompt_lookup.hpp"

#include <iostream>

#include "must.hpp"

namespace {

void run(const char* model_path, const char* text) {
  tombola::silence_llama_log();
  const auto model = must(tombola::LlamaModel::load({.path = model_path, .max_sequences = 1}));
  const auto runtime = must(tombola::Runtime::create());
  auto sampler = must(tombola::Sampler::create(runtime, {.vocabulary = model->vocabulary()}));

  const auto prompt = must(model->tokenize(text));
  const tombola::Params params{.temperature = 0, .max_tokens = 32};
  const auto admission = must(sampler.open({.params = params, .prompt = prompt}));
  int tokens = 0;
  const auto print = [&](const tombola::Event& event, const void* /*row*/) {
    std::cout << event.text << std::flush;
    ++tokens;
  };
  const int passes =
      must(example::decode_with_lookup(*model, sampler, admission.sequence, prompt, print));
  std::cout << '\n' << tokens << " tokens in " << passes << " forward passes\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Give two arguments: MODEL.gguf PROMPT\n";
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "failed: " << error.what() << '\n';
    return 1;
  }
}
