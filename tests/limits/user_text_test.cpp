// What a user wrote stays text: it starts no line, closes no string and fills no format.

#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/replay/replay.hpp"
#include "protocol/utf8.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

using Json = nlohmann::json;
using namespace std::string_literals;

/// With a delete, a "next line", a line separator and a right-to-left override.
const std::string nasty =
    "MARK\"}\n\r\0\x1B[2J%s%n{}{0}\\\x7F\xC2\x85\xE2\x80\xA8\xE2\x80\xAE\xC3\xA9"s;  // NOLINT

void check_plain(const std::string& message) {
  CAPTURE(message);
  CHECK(message.find("MARK") != std::string::npos);
  CHECK(is_utf8(message));
  for (const char* control : {"\x7F", "\xC2\x85", "\xE2\x80"}) {
    CHECK(message.find(control) == std::string::npos);
  }
  CHECK(std::ranges::none_of(message, [](unsigned char byte) { return byte < ' '; }));
}

std::vector<Json> nasty_bodies() {
  return {{{nasty, 1}},
          {{"temperature", nasty}},
          {{"profile", nasty}},
          {{"samplers", {nasty}}},
          {{"logit_bias", {{nasty, 1}}}},
          {{"ignore_eos", nasty}}};
}

TEST_CASE("control characters are escaped, and other text is kept") {
  CHECK(printable(nasty) == R"(MARK"}\u000a\u000d\u0000\u001b[2J%s%n{}{0}\\u007f\u0085\u2028\u202e)"
                            "\xC3\xA9");
  CHECK(printable("\xF0\x9F\x8E\xB2\xF0\x9F") == "\xF0\x9F\x8E\xB2\xEF\xBF\xBD");
}

TEST_CASE("a refusal or a warning that quotes a user is one plain line") {
  for (const Json& body : nasty_bodies()) {
    const Result<ParsedParams> parsed = parse_params(body.dump());
    check_plain(parsed.ok() ? parsed->warnings.at(0) : parsed.status().message);
  }
  const std::string key = Json(nasty).dump();
  check_plain(parse_params("{" + key + ": 1, " + key + ": 2}").status().message);
  check_plain(parse_params("{" + key + ": \xFF").status().message);
}

TEST_CASE("replay answers each line with one line of JSON") {
  std::stringstream input;
  for (const Json& body : nasty_bodies()) input << Json{{"logits", {0}}, {"params", body}} << '\n';
  std::stringstream output;
  must(cli::replay(input, output, {.runtime = {.workers = 0}}));
  std::size_t lines = 0;
  for (std::string line; std::getline(output, line); ++lines) {
    const Json answer = Json::parse(line);
    check_plain(answer.contains("error") ? answer.at("error") : answer.at("warnings").at(0));
  }
  CHECK(lines == nasty_bodies().size());
}

/// As a grammar library does when it quotes the user's schema.
class Quoting final : public Processor {
 public:
  void accept(Token /*token*/) override {}
  void fill_mask(std::span<std::int32_t> /*mask*/) override {
    throw std::runtime_error("MARK\nforged line %n {} {0} \x1B[2J\xC2\x85\xFF");
  }
};

TEST_CASE("a user's text reaches the log as one line, and neither the trace nor the metrics") {
  std::vector<std::string> log;
  const Runtime runtime =
      must(Runtime::create({.workers = 0,
                            .log = [&](LogLevel, std::string_view line) { log.emplace_back(line); },
                            .log_level = LogLevel::warning,
                            .trace_spans = 100}));
  Sampler sampler = must(Sampler::create(runtime, {{.size = 1, .text = {nasty}}}));
  const Params params{
      .dry_multiplier = 1, .dry_sequence_breakers = {{nasty}}, .stop = {nasty + "."}};
  must(draw(sampler, {open(sampler, {params})}, {0}).status);
  const SequenceId failing = open(sampler, {.processor = std::make_shared<Quoting>()});
  CHECK(draw(sampler, {failing}, {0}).status.code == Code::host_error);

  REQUIRE(log.size() == 1);
  check_plain(log[0]);
  CHECK(log[0].find("%n {} {0}") != std::string::npos);
  const std::string trace = must(runtime.trace_json());
  CHECK(Json::accept(trace));
  CHECK((trace + prometheus_text(runtime.stats())).find("MARK") == std::string::npos);
}

}  // namespace
}  // namespace tombola::testing
