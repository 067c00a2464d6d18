// Where the fuzzer starts: the other tests' data, in each target's form.

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "tests/fuzz/targets.hpp"
#include "tests/observe/story.hpp"

namespace tombola::fuzz {
namespace {

using nlohmann::json;
using namespace testing;

Seeds lines_of(const std::string& name) {
  Seeds lines;
  std::ifstream file(TOMBOLA_TEST_DATA "/" + name);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  if (lines.empty()) throw std::runtime_error("cannot read " TOMBOLA_TEST_DATA "/" + name);
  return lines;
}

}  // namespace

Seeds params_seeds() {
  Seeds seeds = {
      R"({"stop": ["ab", "\u00e9"], "dry_multiplier": 1, "dry_sequence_breakers": ["bc"]})",
      R"({"num_beams": 3, "n": 2, "length_penalty": 0.5, "early_stopping": true, "max_tokens": 4})",
      R"({"samplers": "kfypmt", "logit_bias": [[3, false], ["4", -Infinity]], "temp": "0.5"})",
      R"({"sampler_priority": [7, 1], "temperature_last": true, "tools": [{"a": {"b": null}}]})"};
  for (const std::string& line : lines_of("effects.jsonl")) {
    json effect = json::parse(line);
    effect["with"].update(effect["change"]);
    seeds.push_back(effect["with"].dump());
  }
  return seeds;
}

Seeds replay_seeds() {
  Seeds seeds;
  for (const std::string& line : lines_of("cases.jsonl")) {
    json asked = json::parse(line);
    asked.erase("name");
    asked.erase("expect");
    seeds.push_back(asked.dump());
  }
  for (const std::string& body : params_seeds()) {
    seeds.push_back(R"({"logits":[[3,2.5,2,1,0,-1,2,"-inf"],[0,1,2,3,3,1,0,9]],"steps":4,)"
                    R"("prompt":[0,1,2,0,1],"output":[3],"sample":1,"params":)" +
                    body + "}");
  }
  seeds.push_back("\xEF\xBB\xBF" + seeds.back() + "\r\n\n" + seeds.front());
  return seeds;
}

Seeds snapshot_seeds() {
  std::ifstream file(TOMBOLA_TEST_DATA "/snapshot_v1.bin", std::ios::binary);
  Seeds seeds = {std::string(std::istreambuf_iterator<char>(file), {})};
  Sampler sampler = make_sampler(story::vocabulary(), 0);
  for (const std::string& body : params_seeds()) {
    Params params = must(parse_params(body)).params;
    if (params.beam_width > 1) continue;
    params.seed = 1;
    const SequenceId sequence = open(sampler, {.params = params, .prompt = {1, 4, 1, 4}});
    story::tell(sampler, sequence, 0, 3);
    draw(sampler, {sequence}, story::logits(3), {.commit = false});
    const std::vector<std::byte> bytes = must(sampler.snapshot(sequence));
    seeds.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return seeds;
}

/// Any bytes are a program, and most of its calls are sound.
Seeds c_api_seeds() {
  std::mt19937 random(1);
  Seeds seeds(200, std::string(256, '\0'));
  for (std::string& seed : seeds) {
    for (char& byte : seed) byte = static_cast<char>(random());
  }
  return seeds;
}

}  // namespace tombola::fuzz
