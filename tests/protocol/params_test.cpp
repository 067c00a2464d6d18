#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "protocol/request_checks.hpp"
#include "tests/support/catch.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

using Strings = std::vector<std::string>;

constexpr float ban = -std::numeric_limits<float>::infinity();
const Vocabulary ids_only{.size = 100};

ParsedParams parsed(const std::string& body) {
  Result<ParsedParams> result = parse_params(body);
  CAPTURE(body, result.status().message);
  REQUIRE(result.ok());
  return *std::move(result);
}

void reads_as(const std::string& body, const Params& params) {
  CAPTURE(body);
  CHECK(parsed(body).params == params);
}

void names(const Status& status, const std::string& word) {
  CAPTURE(word, status.message);
  CHECK(status.code == Code::invalid_argument);
  CHECK(status.message.find(word) != std::string::npos);
}

void refused(const std::string& body, const std::string& word) {
  const Result<ParsedParams> result = parse_params(body);
  INFO(body.substr(0, 100));
  names(result.ok() ? validate(result->params, ids_only) : result.status(), word);
}

TEST_CASE("an OpenAI body") {
  const ParsedParams result = parsed(R"({"model": "m", "messages": [{"role": "user", "content":
      "NaN \" Infinity"}], "temperature": 0.7, "top_p": null, "max_completion_tokens": 64, "n": 2,
      "stop": "NaN", "logit_bias": {"15": -100}, "logprobs": true, "top_logprobs": 3, "seed": 0})");
  CHECK(result.params == Params{.seed = 0,
                                .temperature = 0.7,
                                .logit_bias = {{15, -100}},
                                .max_tokens = 64,
                                .stop = {"NaN"},
                                .logprobs = 3,
                                .n = 2});
  CHECK(result.warnings.empty());
}

TEST_CASE("a vLLM body") {
  reads_as(R"({"top_k": -1, "min_p": 0.0, "seed": null, "stop": [], "stop_token_ids": [2],
      "min_tokens": 4, "logprobs": false, "top_logprobs": 0, "use_beam_search": false,
      "allowed_token_ids": null, "logprobs_mode": "processed_logprobs"})",
           {.top_k = -1,
            .min_tokens = 4,
            .stop_token_ids = {2},
            .logprobs_mode = LogprobsMode::processed});
  reads_as(R"({"use_beam_search": true, "n": 4})", {.n = 4, .beam_width = 4});
  reads_as(R"({"use_beam_search": true, "n": 2, "best_of": 5})", {.n = 2, .beam_width = 5});
  reads_as(R"({"use_beam_search": true})", {.top_k = 1});
}

TEST_CASE("a llama-server body") {
  using enum Stage;
  const ParsedParams result = parsed(R"({"n_predict": -1, "seed": -1, "repeat_penalty": 1.1,
      "repeat_last_n": 64, "typ_p": 0.9, "top_n_sigma": -1, "n_probs": 0, "mirostat": 0,
      "post_sampling_probs": false, "logit_bias": [[3, false], [4, 1.5]], "dry_multiplier": 0,
      "dry_sequence_breakers": ["\n"], "samplers": ["penalties", "dry", "top-k", "typ_p", "temp"]})");
  CHECK(result.params == Params{.samplers = {{penalties, dry, top_k, typical_p, temperature}},
                                .typical_p = 0.9,
                                .logit_bias = {{3, ban}, {4, 1.5}},
                                .repetition_penalty = 1.1,
                                .repeat_last_n = 64,
                                .dry_sequence_breakers = Strings{"\n"}});
  CHECK(result.warnings.empty());
  CHECK(validate(result.params, ids_only).ok());
  reads_as(R"({"samplers": "ekt", "n_probs": 5})",
           {.samplers = {{penalties, top_k, temperature}}, .logprobs = 5});
  CHECK(parsed(R"({"samplers": ["infill", "top_k"]})").warnings.size() == 1);
}

TEST_CASE("an Aphrodite body") {
  using enum Stage;
  reads_as(R"({"nsigma": 1.5, "dry_range": 0, "dynatemp_min": 0, "dynatemp_max": 0,
      "sampler_priority": [], "temperature_last": false, "custom_token_bans": [9]})",
           {.top_n_sigma = 1.5, .logit_bias = {{9, ban}}});
  reads_as(R"({"dry_range": 512, "dynatemp_min": 0.5, "dynatemp_max": 2})",
           {.temperature = 1.25, .dynatemp_range = 0.75, .dry_penalty_last_n = 512});
  reads_as(R"({"sampler_priority": [7, "TEMPERATURE", 0], "temperature_last": true})",
           {.samplers = {{dry, top_k, top_p, temperature}}});
  const auto order = *parsed(R"({"temperature_last": true})").params.samplers;
  CHECK(order.size() == 13);
  CHECK(order.back() == temperature);
}

TEST_CASE("the same value, written in other ways") {
  for (const char* body :
       {R"({"top_k": 40.0, "top_p": 5e-1, "ignore_eos": 1})",
        R"({"top_k": "40", "top_p": " +.5 ", "ignore_eos": "true"})",
        "\xEF\xBB\xBF\r\n{\"top_k\": \"4e1\",\r\n\"top_p\": 0.5, \"ignore_eos\": true}\r\n"}) {
    reads_as(body, {.top_k = 40, .top_p = 0.5, .ignore_eos = true});
  }
  for (const std::string bias : {"false", R"("-inf")", "-Infinity", R"("-Infinity")"}) {
    reads_as(R"({"logit_bias": {"7": )" + bias + "}}", {.logit_bias = {{7, ban}}});
  }
  reads_as(R"({"max_tokens": 5, "n_predict": "5", "nsigma": 0, "top_n_sigma": -1})",
           {.max_tokens = 5});
  reads_as(R"({"top_k": 1e12})", {.top_k = std::numeric_limits<std::int32_t>::max()});
  reads_as(R"({"logprobs": true})", {.logprobs = 0});
  reads_as(R"({"stop": ""})", {});
}

TEST_CASE("a seed keeps all 64 bits") {
  reads_as(R"({"seed": 18446744073709551615})", {.seed = ~0ULL});
  reads_as(R"({"seed": "9007199254740993"})", {.seed = (1ULL << 53) + 1});
  reads_as(R"({"seed": -2})", {.seed = ~1ULL});
  reads_as(R"({"seed": 42.0})", {.seed = 42});
  reads_as(R"({"seed": "-1"})", {});
}

TEST_CASE("a bad value is refused by the name that the client used") {
  const std::vector<std::pair<std::string, Strings>> bad_values{
      {"seed", {"18446744073709551616", "1.5", "1e17", "true"}},
      {"profile", {R"("tgi")"}},
      {"samplers", {R"(["top_k", "top-k"])", R"(["magic"])", R"("dry")", R"("kz")", "[1]"}},
      {"sampler_priority", {"[14]"}},
      {"temperature", {"-0.1", "1e999", "NaN", R"("inf")", R"("0,7")", "[1]", "true", R"("")"}},
      {"dynatemp_range", {"-1"}},
      {"dynatemp_exponent", {"-1"}},
      {"dynatemp_min", {"1"}},
      {"top_k", {"-2", "1.5", R"("40 tokens")"}},
      {"top_p", {"1.01", "-1"}},
      {"min_p", {"2"}},
      {"typ_p", {"2"}},
      {"nsigma", {"-Infinity", "NaN"}},
      {"top_a", {"-1"}},
      {"epsilon_cutoff", {"3"}},
      {"eta_cutoff", {"3"}},
      {"xtc_probability", {"2"}},
      {"xtc_threshold", {"-1"}},
      {"min_keep", {"-1"}},
      {"mirostat", {"3"}},
      {"mirostat_tau", {"-1"}},
      {"mirostat_eta", {"-1"}},
      {"adaptive_target", {"1.5"}},
      {"adaptive_decay", {"1"}},
      {"logit_bias",
       {R"({"100": 1})", R"({"a": 1})", "[[1]]", "[[-1, 1]]", "[[1, true]]", "[[1, NaN]]",
        "[[1, Infinity]]", "[[1, -1e39]]", "[[4294967297, 1]]", "3"}},
      {"custom_token_bans", {"[1.5]", R"("1;2")"}},
      {"repeat_penalty", {"0", "-1", "1e-60"}},
      {"frequency_penalty", {"1e39"}},
      {"presence_penalty", {"NaN"}},
      {"repeat_last_n", {"-2"}},
      {"dry_multiplier", {"-1"}},
      {"dry_base", {"0.9"}},
      {"dry_allowed_length", {"0"}},
      {"dry_range", {"-2"}},
      {"dry_sequence_breaker_ids", {"[100]"}},
      {"dry_sequence_breakers", {"[1]"}},
      {"allowed_token_ids", {"[]", "[100]", "1"}},
      {"bad_words_ids", {"[[]]", "[[1, 100]]", "[1]"}},
      {"no_repeat_ngram_size", {"-1"}},
      {"n_predict", {"-3"}},
      {"min_tokens", {"-1"}},
      {"ignore_eos", {"2"}},
      {"stop_token_ids", {"[100]", "[null]"}},
      {"stop_sequences", {"[[]]", "[[100]]"}},
      {"stop", {"[true]", R"("needs text")"}},
      {"logprobs", {"-2"}},
      {"n_probs", {"-2"}},
      {"logprobs_mode", {R"("raw_logits")"}},
      {"n", {"0"}},
      {"num_beams", {"0"}},
      {"length_penalty", {"NaN"}},
      {"early_stopping", {R"("sometimes")"}}};
  const std::vector<std::pair<std::string, std::string>> switches{
      {"dynatemp_e", R"("dynatemp_range": 1)"},
      {"xtc", R"("xtc_probability": 1)"},
      {"mirostat", R"("mirostat": 2)"},
      {"adaptive", R"("adaptive_target": 0.5)"},
      {"repeat_last_n", R"("presence_penalty": 1)"},
      {"dry", R"("dry_multiplier": 1)"},
      {"logprobs", R"("logprobs": 1)"},
      {"length", R"("beam_width": 2)"},
      {"early", R"("beam_width": 2)"}};
  for (const auto& [key, values] : bad_values) {
    // A sampler that is off takes any value, so each setting's own is turned on.
    std::string start = "{";
    for (const auto& [prefix, on] : switches) {
      if (key.starts_with(prefix) && on.find('"' + key + '"') == std::string::npos)
        start += on + ", ";
    }
    start += "\"" + key + "\": ";
    for (const std::string& value : values) refused(start + value + '}', key);
  }
}

TEST_CASE("what is ambiguous or cannot work is refused") {
  refused(R"({"max_tokens": 5, "n_predict": 6})", "n_predict disagrees with max_tokens");
  refused(R"({"dry_multiplier": 1, "dry_penalty_last_n": 0, "dry_range": 0})",
          "dry_range disagrees");
  refused(R"({"logprobs": false, "top_logprobs": 2})", "logprobs disagrees with top_logprobs");
  refused(R"({"logprobs": 3, "n_probs": 2})", "logprobs disagrees with n_probs");
  refused(R"({"beam_width": 3, "use_beam_search": false})", "use_beam_search disagrees");
  refused(R"({"top_k": 1, "top_k": 2})", R"("top_k" is given twice)");
  refused(R"({"logit_bias": {"1": 1, "1": 2}})", "logit_bias");
  refused(R"({"min_tokens": 3, "max_tokens": 2})", "min_tokens");
  refused(R"({"n": 3, "beam_width": 2})", "beam_width");
  refused(R"({"dry_multiplier": 1, "dry_sequence_breakers": [":"]})", "dry_sequence_breakers");
  refused("", "not JSON");
  refused("{} {}", "not JSON");
  refused(std::string("{}\0{", 4), "NUL");
  refused("\xFF\xFE{", "UTF-16");
  refused("[]", "object");
  names(validate({.stop = {"\xC3"}}, {.size = 1, .text = {"a"}}), "UTF-8");
  names(validate({.logit_bias = {{0, -ban}}}, ids_only), "logit_bias");
}

TEST_CASE("a limit is named when it is passed") {
  using namespace limits;
  refused(std::string(max_json_bytes + 1, ' '), "max_json_bytes");
  refused(R"({"tools": )" + std::string(1'000'000, '['), "max_json_depth");
  refused(R"({"n": 1e10})", "max_samples");
  refused(R"({"beam_width": 65})", "max_beam_width");
  names(validate({.stop = Strings(max_strings + 1, "a")}, ids_only), "max_strings");
  names(validate({.stop = {std::string(max_string_bytes + 1, 'a')}}, ids_only), "max_string_bytes");
  Params params;
  params.bad_words_ids.assign(max_phrases, {1});
  CHECK(validate(params, ids_only).ok());
  params.bad_words_ids.push_back({1});
  names(validate(params, ids_only), "max_phrases");
  params.bad_words_ids = {std::vector<Token>(max_phrase_length + 1)};
  names(validate(params, ids_only), "max_phrase_length");
  names(validate(Request{.prompt = std::vector<Token>(max_history), .output = {1}}, ids_only),
        "max_history");
  names(validate(Vocabulary{.size = max_vocabulary + 1}), "max_vocabulary");
}

TEST_CASE("a stray token is found wherever it stands") {
  for (const Token stray :
       {-1, 100, std::numeric_limits<Token>::min(), std::numeric_limits<Token>::max()}) {
    // A long list is checked by other code than a short one.
    for (const std::size_t size : {37, 293}) {
      for (std::size_t position = 0; position < size; ++position) {
        std::vector<Token> tokens(size, 99);
        REQUIRE(validate(Request{.output = tokens}, ids_only).ok());
        tokens[position] = stray;
        CHECK(validate(Request{.prompt = tokens}, ids_only).ok());
        names(refuse_placeholders(tokens, ids_only.size),
              "prompt has token id " + std::to_string(stray));
        names(validate(Request{.output = tokens}, ids_only), "output");
      }
    }
  }
  names(validate(Request{.sample = -1}, ids_only), "sample");
  names(validate(Vocabulary{.size = 2, .end_tokens = {2}}), "end_tokens");
  names(validate(Vocabulary{.size = 2, .text = {"a"}}), "text");
}

TEST_CASE("a setting without effect gets a warning") {
  using enum Stage;
  CHECK(warnings_for({}).empty());
  CHECK(warnings_for({.samplers = {{penalties, dry, top_k}}, .top_k = 4}).empty());
  CHECK(warnings_for({.samplers = {{top_k}}, .top_p = 0.5, .dry_multiplier = 1}) ==
        Strings{"top_p has no effect: samplers leaves out its stage",
                "dry_multiplier has no effect: samplers leaves out its stage"});
  CHECK(warnings_for({.temperature = 2, .top_k = 4, .mirostat = 2, .repetition_penalty = 2}) ==
        Strings{"top_k has no effect: mirostat replaces it"});
  CHECK(warnings_for({.samplers = {{top_k, penalties}}}) ==
        Strings{"samplers lists penalties after top_k, but edits always run first"});
  CHECK(warnings_for({.samplers = {{dry, penalties}}}).size() == 1);
  CHECK(warnings_for({.presence_penalty = 1, .repeat_last_n = 0}) ==
        Strings{"presence_penalty has no effect: repeat_last_n is 0"});
  CHECK(warnings_for({.length_penalty = 2}) ==
        Strings{"length_penalty has no effect: beam_width is 1"});
}

}  // namespace
}  // namespace tombola
