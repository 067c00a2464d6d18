// Bodies as clients send them, and what a host adds to them.

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/catch.hpp"
#include "tombola/parser.hpp"

namespace tombola {
namespace {

using Json = nlohmann::json;
using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;

Result<ParsedParams> try_parse(const std::string& body, ParserOptions options = {}) {
  const Result<Parser> parser = Parser::create(std::move(options));
  return parser.ok() ? parser->parse(body) : parser.status();
}

ParsedParams parse(const std::string& body, ParserOptions options = {}) {
  Result<ParsedParams> result = try_parse(body, std::move(options));
  CAPTURE(body, result.status().message);
  REQUIRE(result.ok());
  return *std::move(result);
}

void refused(const std::string& body, const std::string& words, ParserOptions options = {}) {
  const Status status = try_parse(body, std::move(options)).status();
  CAPTURE(body, words, status.message);
  CHECK(status.code == Code::invalid_argument);
  CHECK(status.message.find(words) != std::string::npos);
}

/// A token is a byte. A space and a letter are one token, 256 more, and "<s>" is the special 1.
Result<Tokens> tokenize(std::string_view text, bool special) {
  if (special && text == "<s>") return Tokens{1};
  Tokens ids;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool joins = text[i] == ' ' && i + 1 < text.size() && std::isalpha(text[i + 1]) != 0;
    ids.push_back(joins ? 256 + text[++i] : text[i]);
  }
  return ids;
}

// The bodies are written for these tests, in the shapes that each client's source gives them.
TEST_CASE("each client's body means what it does to its engine") {
  std::ifstream file(TOMBOLA_TEST_DATA "/client-bodies.jsonl");
  int count = 0;
  for (std::string text; std::getline(file, text); ++count) {
    Json line = Json::parse(text);
    INFO(line["name"].dump());
    const Json defaults{{"dialect", line["dialect"]}};
    const ParsedParams parsed = parse(line["body"].dump(), {.defaults = defaults.dump()});
    const Json got = Json::parse(params_to_json(parsed.params));
    for (const auto& item : line["means"].items()) {
      INFO(item.key() << " is " << got.at(item.key()).dump());
      CHECK((got.at(item.key()) == item.value()));
    }
    CHECK(parsed.unsupported == line["unsupported"].get<Strings>());
    CAPTURE(parsed.warnings);
    CHECK(parsed.warnings.size() == parsed.unsupported.size());
  }
  CHECK(count > 20);
}

TEST_CASE("a sampler that is off takes any value, and one that is on does not") {
  for (const auto& [setting, on] : std::vector<std::pair<std::string, std::string>>{
           {R"("dry_base": 0)", R"("dry_multiplier": 1)"},
           {R"("dry_penalty_last_n": "all")", R"("dry_multiplier": 1)"},
           {R"("dry_sequence_breakers": "[1")", R"("dry_multiplier": 1)"},
           {R"("xtc_threshold": 7)", R"("xtc_probability": 1)"},
           {R"("mirostat_eta": -1)", R"("mirostat": 2)"},
           {R"("adaptive_decay": 1)", R"("adaptive_target": 0.5)"},
           {R"("repeat_last_n": -7)", R"("presence_penalty": 1)"},
           {R"("dynatemp_exponent": NaN)", R"("dynatemp_range": 1)"},
           {R"("length_penalty": [])", R"("beam_width": 2)"}}) {
    CHECK(parse("{" + setting + "}").params == Params{});
    const std::string both = std::string(setting).append(", ").append(on);
    refused("{" + both + "}", setting.substr(1, setting.find('"', 1) - 1));
  }
  CHECK(parse(R"({"top_p": 7, "mirostat": 2})").params == Params{.mirostat = 2});
  CHECK(parse(R"({"repeat_penalty": 0, "repeat_last_n": 0})").params == Params{.repeat_last_n = 0});
  const ParserOptions small{.vocabulary = Vocabulary{.size = 4}};
  CHECK(try_parse(R"({"dry_sequence_breaker_ids": [9]})", small).ok());
  refused(R"({"dry_sequence_breaker_ids": [9], "dry_multiplier": 1})", "breaker_ids", small);
}

TEST_CASE("a name that has gained its meaning gives way to a released one") {
  const ParsedParams parsed =
      parse(R"({"max_new_tokens": 256, "max_length": 20, "top_k": 3, "options": {"top_k": 4}})");
  CHECK(parsed.params == Params{.top_k = 3, .max_tokens = 256});
  CHECK(parsed.unsupported == Strings{"max_length", "options.top_k"});
  CHECK(parse(R"({"options": "none"})").warnings == Strings{R"("options" is not used)"});
}

TEST_CASE("do_sample turns off every source of chance") {
  const ParsedParams parsed = parse(R"({"do_sample": false, "samplers": ["xtc", "penalties"],
      "xtc_probability": 1, "mirostat": 2, "adaptive_target": 0.1, "presence_penalty": 1})");
  CHECK(parsed.params == Params{.samplers = {{Stage::xtc, Stage::penalties, Stage::temperature}},
                                .temperature = 0,
                                .presence_penalty = 1});
  CHECK(parsed.warnings.size() == 1);
}

TEST_CASE("what a dialect cannot apply has a warning too") {
  const ParsedParams parsed =
      parse(GENERATE(R"({"dialect": "vllm", "beam_width": 2, "thinking_token_budget": 0})",
                     R"({"dialect": "llama-server", "samplers": "kki"})",
                     R"({"dialect": "transformers", "sequence_bias": [[[1, 2], 1.5]]})"));
  REQUIRE(parsed.unsupported.size() == 1);
  REQUIRE(parsed.warnings.size() == 1);
  CHECK(parsed.warnings.front().starts_with(parsed.unsupported.front()));
}

TEST_CASE("warnings have a class, and a host can refuse what is unsupported") {
  const std::string body = R"({"stream": true, "tfs": 0.9, "skew": "0", "temprature": 1,
      "grammar": "root ::= [a-z]", "xtc_threshold": 0.10000000149011612, "mirostat_tau": 3})";
  const ParsedParams parsed = parse(body);
  CHECK(parsed.unsupported == Strings{"grammar", "tfs"});
  CHECK(parsed.warnings ==
        Strings{R"("grammar" is not used)", R"("temprature" is not used)", R"("tfs" is not used)"});
  CHECK(parsed.idle == Strings{"mirostat_tau has no effect: mirostat is 0"});
  CHECK(parse(body, {.host_keys = {"grammar"}}).unsupported == Strings{"tfs"});
  refused(body, "grammar, tfs would change the output", {.refuse_unsupported = true});
  CHECK(try_parse(body, {.host_keys = {"grammar", "tfs"}, .refuse_unsupported = true}).ok());

  const std::string late = R"({"samplers": ["top_k", "penalties"], "presence_penalty": 1)";
  CHECK(parse(late + "}").unsupported.empty());
  CHECK(parse(late + R"(, "top_k": 2})").unsupported == Strings{"samplers"});
  CHECK(parse(R"({"samplers": "kki", "dialect": "llama-server"})").unsupported ==
        Strings{"samplers"});
}

TEST_CASE("a request wins over the host's defaults, and those over the engine's") {
  const ParserOptions options{
      .dialect = Dialect::llama_server,
      .defaults = R"({"top_k": 7, "top_a": 0.5, "max_tokens": 9, "stop": "x", "logprobs": 2})"};
  const Params plain = parse("{}", options).params;
  CHECK((plain.top_k == 7 && plain.top_a == 0.5 && plain.temperature == 0.8));
  const Params own =
      parse(R"({"n_predict": -1, "stop": [], "n_probs": 0, "top_k": null})", options).params;
  CHECK((!own.max_tokens && own.stop.empty() && !own.logprobs && own.top_k == 7));
  CHECK(parse(R"({"dialect": "none"})", options).params.temperature == 1);
  CHECK(parse(R"({"do_sample": true})", {.defaults = R"({"do_sample": false})"}).params ==
        Params{});

  refused("{}", R"(defaults: "top_kk" is not used)", {.defaults = R"({"top_kk": 1})"});
  refused("{}", "defaults: top_p", {.defaults = R"({"top_p": 2})"});
  refused("{}", "defaults: not JSON", {.defaults = "{"});
  refused(R"({"dialect": "tgi"})", "dialect must be none, llama-server, vllm");
}

TEST_CASE("a host's caps hold") {
  const ParserOptions options{.caps = {.n = 2, .beam_width = 3, .logprobs = 4, .max_tokens = 5}};
  CHECK(parse(R"({"n": 2, "logprobs": 4, "max_tokens": 0})", options).params.max_tokens == 0);
  CHECK(parse(R"({"beam_width": 3})", options).params.max_tokens == 5);
  const ParsedParams lowered = parse(R"({"max_tokens": 6})", options);
  CHECK(lowered.params.max_tokens == 5);
  CHECK(lowered.warnings == Strings{"max_tokens is lowered to this host's cap of 5"});
  refused(R"({"n": 3})", "n is above this host's cap of 2", options);
  refused(R"({"num_beams": 4})", "beam_width is above", options);
  refused(R"({"n_probs": 5})", "logprobs is above", options);
  refused(R"({"logprobs": -1})", "logprobs", options);
  refused(R"({"min_tokens": 6})", "min_tokens is above", options);
  refused("{}", "caps.n", {.caps = {.n = 0}});
}

TEST_CASE("text goes through the host's tokenizer, and is refused by name without one") {
  const ParserOptions options{.tokenizer = tokenize};
  const std::string bias = R"({"dialect": "llama-server", "logit_bias": [["42", 1], [42, 2]]})";
  CHECK(parse(bias, options).params.logit_bias ==
        std::vector<TokenBias>{{'4', 1}, {'2', 1}, {42, 2}});
  refused(bias, R"(logit_bias holds the text "42", and the host gives no tokenizer)");
  CHECK(parse(R"({"dialect": "llama-server", "logit_bias": {"42": 1, "a": 2}})", options)
            .params.logit_bias == std::vector<TokenBias>{{42, 1}, {'a', 2}});

  const std::string words = R"({"dialect": "vllm", "bad_words": [" no", "!"]})";
  CHECK(parse(words, options).params.bad_words_ids ==
        std::vector<Tokens>{{'n', 'o'}, {256 + 'n', 'o'}, {'!'}});
  refused(words, "bad_words");

  const std::string dry = R"("dry_multiplier": 1, "dry_sequence_breakers": ["<s>", ":"]})";
  CHECK(parse(R"({"dialect": "llama-server", )" + dry, options).params.dry_sequence_breaker_ids ==
        Tokens{1});
  CHECK(parse(R"({"dialect": "aphrodite", )" + dry, options).params.dry_sequence_breaker_ids ==
        Tokens{'>', ':'});
  refused(R"({"dialect": "aphrodite", )" + dry, "dry_sequence_breakers");

  const auto failing = [](std::string_view, bool) -> Result<Tokens> {
    throw std::runtime_error("out of ink");
  };
  const Status status = try_parse(words, {.tokenizer = failing}).status();
  CHECK(status.code == Code::host_error);
  CHECK(status.message == "bad_words: tokenizer: out of ink");
}

TEST_CASE("a length that counts the prompt needs its size") {
  const std::string body = R"({"dialect": "transformers", "max_length": 10})";
  refused(body, "max_length counts the prompt");
  CHECK(Parser::create()->parse(body, 4)->params.max_tokens == 6);
  CHECK(Parser::create()->parse(body, 40)->params.max_tokens == 0);
}

}  // namespace
}  // namespace tombola
