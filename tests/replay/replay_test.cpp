#include "cli/replay/replay.hpp"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/catch.hpp"

namespace tombola::cli {
namespace {

using Json = nlohmann::json;

std::string answer_text(const std::string& lines, const ReplayOptions& options = {}) {
  std::istringstream input(lines);
  std::ostringstream output;
  const Result<std::int64_t> failed = replay(input, output, options);
  INFO(failed.status().message);
  REQUIRE(failed.ok());
  return output.str();
}

std::vector<Json> parse_lines(std::istream&& input) {
  std::vector<Json> lines;
  for (std::string line; std::getline(input, line);) lines.push_back(Json::parse(line));
  return lines;
}

std::vector<Json> answers(const std::string& lines, const ReplayOptions& options = {}) {
  return parse_lines(std::istringstream(answer_text(lines, options)));
}

Json answer(const std::string& line) { return answers(line).at(0); }

std::vector<Json> data(const std::string& name) {
  std::vector<Json> lines = parse_lines(std::ifstream(TOMBOLA_TEST_DATA "/" + name));
  REQUIRE(lines.size() > 30);
  return lines;
}

bool mentions(const Json& text, const std::string& word) {
  return text.get<std::string>().find(word) != std::string::npos;
}

/// Real numbers may differ by rounding, and all else must be equal.
bool is_close(const Json& got, const Json& wanted) {
  if (got.is_number_float() && wanted.is_number()) {
    return std::abs(got.get<double>() - wanted.get<double>()) <= 1e-5;
  }
  if (!got.is_array() || !wanted.is_array()) return got == wanted;
  return std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(), is_close);
}

bool meets(const Json& got, const std::string& key, const Json& wanted) {
  if (key.ends_with("_names"))
    return got.at(key.substr(0, key.rfind('_'))).dump().find(wanted.get<std::string>()) !=
           std::string::npos;
  if (key == "seed_is_not") return got.at("seed") != wanted;
  if (key == "top") return is_close(got.at("logprobs").at(0).at(key), wanted);
  return is_close(got.at(key), wanted);
}

void check_worked_cases(const ReplayOptions& options) {
  for (const char* file : {"cases.jsonl", "client-cases.jsonl", "dialect-cases.jsonl"}) {
    const std::vector<Json> cases = data(file);
    std::string lines;
    for (const Json& line : cases) lines += line.dump() + "\n";
    const std::vector<Json> got = answers(lines, options);
    REQUIRE(got.size() == cases.size());
    for (std::size_t i = 0; i < cases.size(); ++i) {
      for (const auto& item : cases[i]["expect"].items()) {
        INFO(cases[i]["name"].dump()
             << " gave " << got[i].dump() << ", checked for " << item.key());
        CHECK(meets(got[i], item.key(), item.value()));
      }
    }
  }
}

/// Runs each line of effects.jsonl without and with its change, and returns all the answers.
std::string check_effects(const ReplayOptions& options) {
  const std::vector<Json> effects = data("effects.jsonl");
  Json line = Json::parse(R"({"logits": [2, 1.6, 1.2, 0.8, 0.4, 0, -0.5, -1], "steps": 24,
                              "prompt": [1, 2, 3, 0, 1, 2], "output": [3]})");
  std::string lines;
  for (const Json& effect : effects) {
    line["params"] = effect["with"];
    line["params"]["seed"] = 1;
    lines += line.dump() + "\n";
    line["params"].update(effect["change"]);
    lines += line.dump() + "\n";
  }
  const std::string text = answer_text(lines, options);
  std::vector<Json> got = parse_lines(std::istringstream(text));
  REQUIRE(got.size() == 2 * effects.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    INFO(effects[i / 2].dump() << " gave " << got[i].dump());
    CHECK(got[i]["status"].get<std::string>() == "ok");
    got[i].erase("seed");
    got[i].erase("warnings");
    got[i].erase("unsupported");
    if (i % 2 == 1) CHECK(got[i].dump() != got[i - 1].dump());
  }
  return text;
}

const ReplayOptions plainest{.runtime = {.workers = 0, .isa = Isa::scalar}};

TEST_CASE("the worked cases hold, and every parameter changes the result, on every CPU path") {
  const std::string first = check_effects(plainest);
  for (const Isa isa : {Isa::scalar, Isa::automatic}) {
    for (const std::int32_t workers : {0, 1, 3}) {
      CAPTURE(isa, workers);
      const ReplayOptions options{.runtime = {.workers = workers, .isa = isa}};
      check_worked_cases(options);
      CHECK(check_effects(options) == first);
    }
  }
}

TEST_CASE("and on a GPU", "[.cuda]") {
  const ReplayOptions options{.memory = Memory::device};
  std::istringstream nothing;
  if (const auto trial = replay(nothing, std::cout, options); !trial.ok()) {
    std::cout << "skipped: " << trial.status().message << std::endl;
    std::_Exit(77);
  }
  check_worked_cases(options);
  CHECK(check_effects(options) == check_effects(plainest));
}

TEST_CASE("an answer is spelled as the manual shows it") {
  CHECK(answer_text(R"({"logits": [2, 1.5, 0], "output": [0], )"
                    R"("params": {"repetition_penalty": 2, "temperature": 0, "seed": 7}})") ==
        R"({"status": "ok", "seed": 7, "tokens": [1], "finish": null, )"
        R"("distribution": [[1, 1.0]], "warnings": [], "unsupported": []})"
        "\n");
}

TEST_CASE("a file saved in another way gives the same answers") {
  const std::string clean = R"({"logits": [1, 2, "-inf"], "steps": 3, "params": {"seed": 4}})";
  const std::string typed =
      R"({"logits": ["1", "2.0", -Infinity], "steps": "3", "prompt": null, "params": {"seed": "4"}})";
  const std::string wanted = answer_text(clean + "\n" + clean + "\n");
  const std::string windows = "\xEF\xBB\xBF" + clean + "\r\n\r\n \t\r\n" + typed;
  const std::string old_mac = "\xEF\xBB\xBF\n" + typed + "\r" + clean + "\r";
  CHECK(answer_text(windows) == wanted);
  CHECK(answer_text(old_mac) == wanted);
}

TEST_CASE("a broken line names its cause and spoils no other") {
  const std::string good = R"({"logits": [1, 2], "steps": 3, "params": {"seed": 4}})"
                           "\n";
  const std::vector<std::pair<std::string, std::string>> broken{
      {R"({"logits": [1, 2)", "not JSON"},
      {"{\"\xFF\": 1}", "not JSON"},
      {"{}", "logits"},
      {R"({"logits": []})", "logits"},
      {R"({"logits": [[1, 2], [1]]})", "logits"},
      {R"({"logits": [[1], 2]})", "logits"},
      {R"({"logits": [1, null]})", "logits"},
      {R"({"logits": [1, "nan"]})", "NaN"},
      {R"({"logits": [1, 2], "dtype": "f8"})", "dtype"},
      {R"({"logits": [1, 2], "steps": 0})", "steps"},
      {R"({"logits": [1, 2], "steps": 1e12})", "max_replay_steps"},
      {R"({"logits": [1, 2], "sample": 4294967296})", "sample"},
      {R"({"logits": [1, 2], "output": [2]})", "output"},
      {R"({"logits": [1, 2], "text": ["a"]})", "text"},
      {R"({"logits": [1, 2], "end_tokens": [2]})", "end_tokens"},
      {R"({"logits": [1, 2], "params": []})", "params"},
      {R"({"logits": [1, 2], "params": {"stop": "a"}})", "stop"},
      {R"({"logits": [1, 2], "params": {"beam_width": 2}})", "beam_width"}};
  const std::string alone = answer(good).dump();
  std::string lines;
  for (const auto& [line, cause] : broken) lines.append(line).append("\n").append(good);
  const std::vector<Json> got = answers(lines);
  REQUIRE(got.size() == 2 * broken.size());
  for (std::size_t i = 0; i < broken.size(); ++i) {
    INFO(broken[i].first << " gave " << got[2 * i].dump());
    CHECK(mentions(got[2 * i].at("error"), broken[i].second));
    CHECK(got[2 * i + 1].dump() == alone);
  }
}

TEST_CASE("each step takes its own row, and the last row repeats") {
  const std::string rest = R"(, "steps": 4, "params": {"temperature": 0}})";
  CHECK(answer(R"({"logits": [[1, 0], [0, 1]])" + rest)["tokens"].dump() == "[0,1,1,1]");
  const Json failed = answer(R"({"logits": [[1, 0], [0, "nan"]])" + rest);
  CHECK(failed["status"].get<std::string>() == "bad_logits");
  CHECK(failed["tokens"].dump() == "[0]");
}

TEST_CASE("the distribution is ranked by edited logits, even where probabilities are not") {
  const Json got = answer(R"({"logits": [0, 2, 1], "dtype": "bf16",
      "params": {"logit_bias": {"0": 2.001}, "adaptive_target": 0.1}})"_json
                              .dump())["distribution"];
  REQUIRE(got.size() == 3);
  CHECK(Json({got[0][0], got[1][0], got[2][0]}).dump() == "[0,1,2]");
  CHECK(got[2][1].get<double>() > got[0][1].get<double>());
}

TEST_CASE("a logit that its type cannot hold is infinite") {
  CHECK(answer(R"({"logits": [65504, 65520], "dtype": "f16"})")["distribution"].dump() ==
        "[[1,1.0]]");
  CHECK(answer(R"({"logits": [65504, 65519], "dtype": "f16"})")["distribution"].size() == 2);
  CHECK(answer(R"({"logits": [-1e9], "dtype": "f16"})")["status"].dump() == R"("no_candidate")");
  CHECK(answer(R"({"logits": [-1e9], "dtype": "bf16"})")["status"].dump() == R"("ok")");
}

TEST_CASE("a temperature or a probability works at the very ends of its range") {
  const auto survivors = [](const std::string& key, const std::string& value) {
    return answer(R"({"logits": [2, 1, 0], "params": {")" + key + R"(": )" + value + "}}")
        .at("distribution")
        .size();
  };
  for (const char* key : {"temperature", "top_p", "typical_p"}) {
    CHECK(survivors(key, "1e-320") == 1);
  }
  for (const char* key : {"min_p", "top_a", "epsilon_cutoff", "eta_cutoff", "xtc_probability"}) {
    CHECK(survivors(key, "1e-320") == 3);
  }
  CHECK(survivors("temperature", "1e300") == 3);
  CHECK(survivors("top_a", "1e300") == 1);
}

TEST_CASE("logprobs leave out banned tokens") {
  const Json got = answer(R"({"logits": [0, "-inf", 0], "params": {"top_k": 1, "logprobs": 3}})");
  const Json& first = got.at("logprobs").at(0);
  CHECK(first["logprob"].get<double>() == Approx(std::log(0.5)));
  CHECK(first["rank"].get<int>() == 1);
  CHECK(first["top"].size() == 2);
}

TEST_CASE("a reported seed, a sample index and a resume each reproduce their tokens") {
  Json line = R"({"logits": [0, 0, 0, 0, 0], "steps": 20,
                  "params": {"n": 2, "dry_multiplier": 1}})"_json;
  const Json fresh = answer(line.dump());
  const Json second = fresh.at("samples").at(1).at("tokens");
  CHECK(second.dump() != fresh["tokens"].dump());
  line["params"].update({{"seed", fresh["seed"]}, {"n", 1}});
  CHECK(answer(line.dump())["tokens"].dump() == fresh["tokens"].dump());
  line.update({{"sample", 1}, {"steps", 12}, {"output", Json(second.begin(), second.begin() + 8)}});
  CHECK(answer(line.dump())["tokens"].dump() == Json(second.begin() + 8, second.end()).dump());
}

TEST_CASE("an output that has ended already draws nothing") {
  const Json got = answer(R"({"logits": [0, 1], "output": [1, 1], "params": {"max_tokens": 2}})");
  INFO(got.dump());
  CHECK(got.at("tokens").empty());
  CHECK(got.at("finish").dump() == R"("length")");
}

TEST_CASE("answers keep their order through many batches") {
  std::string lines;
  constexpr std::size_t count = 700;
  for (std::size_t i = 0; i < count; ++i) {
    Json line{{"logits", std::vector<float>(5 + i % 3)}, {"dtype", i % 2 == 0 ? "f32" : "f16"}};
    line["logits"][i % 5] = 100;
    lines += line.dump() + "\n";
  }
  const std::vector<Json> got = answers(lines);
  REQUIRE(got.size() == count);
  for (std::size_t i = 0; i < count; ++i) REQUIRE(got[i]["tokens"][0].get<std::size_t>() == i % 5);
}

}  // namespace
}  // namespace tombola::cli
