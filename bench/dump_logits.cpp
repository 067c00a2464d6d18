// Writes a real model's logits to a file of raw f32 rows, for tests and benchmarks, and prints the
// length of a row.

#include <array>
#include <fstream>
#include <iostream>

#include "bench/suite.hpp"
#include "tombola/llama_model.hpp"

namespace tombola::bench {
namespace {

constexpr std::size_t rows_per_text = 12;

// The last tokens of each give rows: some nearly certain, some wide open.
constexpr std::array texts{
    "The storm had passed by morning, and when she opened the door of the lighthouse she found",
    "def median(values):\n    ordered = sorted(values)\n    middle = len(ordered) // 2\n    if",
    "Water boils at a lower temperature on a mountain because the pressure of the air is",
    R"({"name": "Ada", "born": 1815, "languages": ["English", "French"], "city": ")",
    "Am Morgen ging der alte Mann mit seinem Hund zum Fluss hinunter, um dort",
    "Q: What is 17 times 6?\nA: 17 times 6 is 102.\nQ: What is 23 times 4?\nA:",
    "one, two, three, four, five, six, seven, eight, nine, ten, eleven,",
    "Here are some unrelated words: lantern, gravel, whisper, orbit, pickle, velvet,",
};

void dump(const std::string& model_path, const std::string& output_path) {
  silence_llama_log();
  const auto model =
      value_of(LlamaModel::load({.path = model_path, .max_sequences = 1, .context_tokens = 256}));
  const std::int32_t vocabulary = model->vocabulary().size;
  std::ofstream output(output_path, std::ios::binary);
  for (const char* const text : texts) {
    const std::vector<Token> tokens = value_of(model->tokenize(text));
    require(tokens.size() >= rows_per_text, "a text has too few tokens for this model");
    const Logits logits = value_of(model->forward_every_token({.tokens = tokens}));
    for (const void* const row : logits.row_pointers.last(rows_per_text)) {
      output.write(static_cast<const char*>(row), vocabulary * std::streamsize{sizeof(float)});
    }
    model->release(SequenceId{});
  }
  require(output.flush().good(), "cannot write " + output_path);
  std::cout << vocabulary << '\n';
}

}  // namespace
}  // namespace tombola::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: tombola-dump-logits MODEL.gguf OUTPUT.f32\n";
    return 2;
  }
  try {
    tombola::bench::dump(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "tombola-dump-logits: " << error.what() << '\n';
    return 1;
  }
}
