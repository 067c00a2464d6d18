// A seed's tokens never change. If these fail, mend the code and not tests/data/golden.jsonl.

#include <iostream>
#include <map>

#include "actors/system/executor.hpp"
#include "protocol/parameters.hpp"
#include "tests/golden/decode.hpp"
#include "tests/runtime/fake_device.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing::golden {
namespace {

constexpr std::int32_t most_sequences = 256;

std::unique_ptr<actors::StepLoop> loop_for(const Model& model, std::int32_t workers) {
  return must(
      actors::StepLoop::create(actors::make_executor({.workers = workers}),
                               {.vocabulary = model.vocabulary, .max_sequences = most_sequences}));
}

Path path_for(const Model& model, Memory memory, bool posted = false) {
  return {model.logits.data(), model.draft_probabilities.data(), memory, posted};
}

TEST_CASE("the golden tokens are drawn alone, and in a batch on threads") {
  const std::size_t index = GENERATE(range(std::size_t{0}, models().size()));
  const Model& model = models()[index];
  CAPTURE(model.vocabulary.size);
  CHECK_THAT(differences(*loop_for(model, 0), index, path_for(model, Memory::host), 1),
             Catch::Matchers::Equals(""));
  CHECK_THAT(differences(*loop_for(model, 3), index, path_for(model, Memory::host, index % 2 == 0),
                         read_cases().size()),
             Catch::Matchers::Equals(""));
}

TEST_CASE("every instruction set draws the golden tokens, from the edits that a device is sent") {
  const std::size_t index = GENERATE(range(std::size_t{0}, models().size()));
  const Model& model = models()[index];
  for (const kernels::Isa isa : kernels::supported_isas()) {
    CAPTURE(model.vocabulary.size, name(isa));
    const DeviceLoop device(model.vocabulary, 0, most_sequences, isa);
    CHECK_THAT(differences(*device.loop, index, path_for(model, Memory::device), 20),
               Catch::Matchers::Equals(""));
  }
}

TEST_CASE("the golden cases use every parameter and mode, and no two have the same tokens") {
  std::string bodies;
  std::map<std::vector<std::string>, std::string> first_with;
  std::map<Mode, int> modes;
  for (const Case& example : read_cases()) {
    bodies += example.body;
    ++modes[example.mode];
    CHECK(first_with.emplace(example.tokens, line_of(example)).first->second == line_of(example));
  }
  CHECK(modes.size() == static_cast<std::size_t>(Mode::second_attempt) + 1);

  for (const Parameter& parameter : parameters()) {
    if (parameter.name == "dialect") continue;  // A dialect follows its engine, which may change.
    const std::string key(parameter.name.substr(parameter.name.find('.') + 1));
    CAPTURE(key);
    CHECK(bodies.find('"' + key + "\":") != std::string::npos);
  }
}

// For adding a case: write its line without `tokens`, and run `test-golden '[complete]'`.
TEST_CASE("print the lines that have no tokens yet", "[.complete]") {
  for (Case example : read_cases()) {
    if (!example.tokens.empty()) continue;
    for (const Model& model : models()) {
      example.tokens.push_back(
          decode(*loop_for(model, 0), model, path_for(model, Memory::host), {&example, 1}).front());
    }
    std::cout << line_of(example) << '\n';
  }
}

}  // namespace
}  // namespace tombola::testing::golden
