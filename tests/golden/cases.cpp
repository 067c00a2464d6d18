#include "tests/golden/cases.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/runtime/toy.hpp"

namespace tombola::testing::golden {
namespace {

using Json = nlohmann::ordered_json;

constexpr auto mode_names = std::to_array<std::string_view>(
    {"plain", "resume", "mask", "processor", "draft", "rejection", "proposal", "second_attempt"});

Case read_case(const Json& line) {
  const auto* const mode = std::ranges::find(mode_names, line.value("mode", "plain"));
  if (mode == mode_names.end()) throw std::runtime_error("unknown mode in " + line.dump());
  Case example{.body = line.at("params").dump(),
               .mode = static_cast<Mode>(mode - mode_names.begin()),
               .tokens = line.value("tokens", std::vector<std::string>())};
  ParsedParams parsed = must(parse_params(example.body));
  if (!parsed.warnings.empty()) throw std::runtime_error(parsed.warnings.front());
  example.params = std::move(parsed.params);
  example.params.seed = example.params.seed.value_or(1);
  example.params.max_tokens = example.params.max_tokens.value_or(16);
  return example;
}

}  // namespace

std::vector<Case> read_cases() {
  const char* other = std::getenv("TOMBOLA_GOLDEN");
  const std::string path = other != nullptr ? other : TOMBOLA_TEST_DATA "/golden.jsonl";
  std::ifstream file(path);
  std::vector<Case> cases;
  for (std::string line; std::getline(file, line);) cases.push_back(read_case(Json::parse(line)));
  if (cases.empty()) throw std::runtime_error("there are no cases in " + path);
  return cases;
}

std::string line_of(const Case& example) {
  Json line{{"params", Json::parse(example.body)}};
  if (example.mode != Mode::plain) line["mode"] = mode_names.at(static_cast<int>(example.mode));
  line["tokens"] = example.tokens;
  return line.dump();
}

}  // namespace tombola::testing::golden
