#include <algorithm>
#include <array>
#include <memory>

#include "tests/c/support.hpp"

namespace tombola::c_test {
namespace {

const auto vocabulary = sized<tombola_vocabulary>({.token_count = 4});

using ParserHandle = std::unique_ptr<tombola_parser, decltype(&tombola_parser_destroy)>;
using ParamsHandle = std::unique_ptr<tombola_params, decltype(&tombola_params_destroy)>;

ParserHandle make_parser(tombola_parser_options options) {
  options = sized(options);
  tombola_parser* parser = nullptr;
  ok(tombola_parser_create(&options, &parser));
  return {parser, tombola_parser_destroy};
}

ParamsHandle parse(const ParserHandle& parser, const char* json) {
  tombola_params* params = nullptr;
  ok(tombola_parser_parse(parser.get(), json, 0, &params));
  return {params, tombola_params_destroy};
}

tombola_code try_parse(const ParserHandle& parser, const char* json) {
  tombola_params* params = nullptr;
  const tombola_code code = tombola_parser_parse(parser.get(), json, 0, &params);
  CHECK((params != nullptr) == (code == TOMBOLA_OK));
  tombola_params_destroy(params);
  return code;
}

tombola_params_summary summary_of(const ParamsHandle& params) {
  auto summary = sized<tombola_params_summary>();
  ok(tombola_params_get(params.get(), &summary));
  return summary;
}

/// Every text is `*context` tokens 0. It fails if that is none.
tombola_code tokenize(void* context, const char* /*text*/, size_t /*size*/, int32_t /*special*/,
                      tombola_token* tokens, size_t capacity, size_t* count) {
  *count = *static_cast<std::size_t*>(context);
  if (*count <= capacity) std::fill_n(tokens, *count, 0);
  return *count > 0 ? TOMBOLA_OK : tombola_fail(TOMBOLA_HOST_ERROR, "no tokens");
}

TEST_CASE("a body is checked and read back without a sampler") {
  const char* const grammar = "grammar";
  const ParserHandle parser = make_parser({.vocabulary = &vocabulary,
                                           .defaults_json = R"({"max_tokens": 7})",
                                           .max_n = 2,
                                           .max_logprobs = TOMBOLA_NO_TOP,
                                           .host_keys = &grammar,
                                           .host_key_count = 1});
  const ParamsHandle params =
      parse(parser, R"({"n": 2, "num_beams": 3, "tfs": 0.5, "grammar": "x", "dry_base": 2})");
  const tombola_params_summary summary = summary_of(params);
  CHECK(std::array{summary.n, summary.beam_width, summary.max_tokens, summary.logprobs} ==
        std::array<std::int32_t, 4>{2, 3, 7, TOMBOLA_NOT_SET});
  CHECK(std::string(summary.unsupported) == "tfs\n");
  CHECK(std::string(summary.warnings) ==
        "\"tfs\" is not used\ndry_base has no effect: dry_multiplier is 0\n");

  tombola_buffer* json = nullptr;
  ok(tombola_params_json(params.get(), &json));
  CHECK(std::string(tombola_buffer_data(json)).find(R"("beam_width":3)") != std::string::npos);
  tombola_buffer_destroy(json);

  refused(try_parse(parser, R"({"n": 3})"), "n is above this host's cap");
  refused(try_parse(parser, R"({"logprobs": 1})"), "logprobs is above this host's cap of 0");
  refused(try_parse(parser, R"({"stop_token_ids": [4]})"), "stop_token_ids has token id 4");
  refused(try_parse(parser, R"({"num_beams": 2, "mirostat": 2})"), "mirostat");
  refused(try_parse(make_parser({.refuse_unsupported = 1}), R"({"tfs": 0.5})"), "tfs");
  CHECK(summary_of(parse(make_parser({}), nullptr)).max_tokens == TOMBOLA_NOT_SET);

  tombola_parser* none = nullptr;
  const auto unknown = sized<tombola_parser_options>({.dialect = "tgi"});
  refused(tombola_parser_create(&unknown, &none), "dialect");
  refused(try_parse({none, tombola_parser_destroy}, "{}"), "parser");
}

TEST_CASE("parsed parameters open a request, with the host's tokenizer") {
  std::size_t token_count = 40;  // More than there is room for at first.
  const ParserHandle parser = make_parser(
      {.dialect = "llama-server", .tokenize = tokenize, .tokenize_context = &token_count});
  const char* const body = R"({"temperature": 0, "logit_bias": [["a", -0.03]], "top_q": 1})";
  const ParamsHandle params = parse(parser, body);

  const Handles c(vocabulary);
  const tombola_admission admission = c.open({.params = params.get()});
  CHECK(std::string(admission.warnings) == summary_of(params).warnings);
  const std::array<float, 4> scores{2, 1, 0, -1};
  const auto logits = sized<tombola_logits>({.data = scores.data(), .row_count = 1});
  const auto row = sized<tombola_row>({.sequence = admission.sequence});
  const auto step = sized<tombola_step>({.logits = &logits, .rows = &row, .row_count = 1});
  ok(tombola_sampler_sample(c.sampler, &step, c.events));
  CHECK(c.event().token == 1);

  const auto both = sized<tombola_request>({.params_json = "{}", .params = params.get()});
  auto unused = sized<tombola_admission>();
  refused(tombola_sampler_open(c.sampler, &both, &unused), "params");

  token_count = 0;
  CHECK(try_parse(parser, body) == TOMBOLA_HOST_ERROR);
  CHECK(std::string(tombola_last_error()).find("no tokens") != std::string::npos);
}

}  // namespace
}  // namespace tombola::c_test
