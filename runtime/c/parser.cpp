#include "tombola/parser.hpp"

#include "protocol/enum_names.hpp"
#include "runtime/c/values.hpp"
#include "tombola/limits.hpp"

using namespace tombola;
using namespace tombola::c;

struct tombola_parser {
  Parser parser;
};

namespace {

Tokenizer read_tokenizer(const tombola_parser_options& given) {
  if (given.tokenize == nullptr) return nullptr;
  return [call = given.tokenize, context = given.tokenize_context](
             std::string_view text, bool special) -> Result<std::vector<Token>> {
    const std::string ended(text);
    std::vector<Token> tokens(text.size() + 1);  // A tokenizer may put a space first.
    for (int attempt = 0; attempt < 2; ++attempt) {
      const std::size_t capacity = tokens.size();
      std::size_t count = 0;
      const Status status = call_back("tokenize", call, context, ended.c_str(), ended.size(),
                                      std::int32_t{special}, tokens.data(), capacity, &count);
      if (!status.ok()) return status;
      if (count > limits::max_history) break;
      tokens.resize(count);
      if (count <= capacity) return tokens;
    }
    return Status{Code::host_error, "tokenize: it asks for too much room"};
  };
}

std::optional<std::int32_t> read_cap(std::int32_t cap) {
  return cap == 0 ? std::nullopt : std::optional(cap);
}

ParserOptions read_options(const tombola_parser_options* theirs) {
  if (theirs == nullptr) return {};
  const tombola_parser_options given = read("options", theirs);
  ParserOptions options{
      .caps = {.n = read_cap(given.max_n),
               .beam_width = read_cap(given.max_beam_width),
               .logprobs = given.max_logprobs == TOMBOLA_NO_TOP ? 0 : read_cap(given.max_logprobs),
               .max_tokens = read_cap(given.max_tokens)},
      .tokenizer = read_tokenizer(given),
      .refuse_unsupported = given.refuse_unsupported != 0};
  if (given.vocabulary != nullptr) options.vocabulary = read_vocabulary(given.vocabulary);
  if (given.defaults_json != nullptr) options.defaults = given.defaults_json;
  if (given.dialect != nullptr) {
    const std::optional<Dialect> dialect = enumerator_named<Dialect>(given.dialect);
    if (!dialect) refuse("dialect", "unknown value");
    options.dialect = *dialect;
  }
  for (const char* key : list("host_keys", given.host_keys, given.host_key_count)) {
    options.host_keys.emplace_back(&required("an entry of host_keys", key));
  }
  return options;
}

std::string lines_of(const std::vector<std::string>& texts) {
  std::string lines;
  for (const std::string& text : texts) lines.append(text).push_back('\n');
  return lines;
}

}  // namespace

tombola_code tombola_parser_create(const tombola_parser_options* options, tombola_parser** parser) {
  return serve([&] {
    tombola_parser*& made = cleared("parser", parser);
    made = new tombola_parser{must(Parser::create(read_options(options)))};
  });
}

void tombola_parser_destroy(tombola_parser* parser) { delete parser; }

tombola_code tombola_parser_parse(const tombola_parser* parser, const char* json,
                                  size_t prompt_count, tombola_params** params) {
  return serve([&] {
    tombola_params*& made = cleared("params", params);
    // A copy, since the tokenizer may destroy the handle.
    const Parser ours = required("parser", parser).parser;
    ParsedParams parsed = must(ours.parse(json != nullptr ? json : "{}", prompt_count));
    std::string warnings = lines_of(parsed.warnings) + lines_of(parsed.idle);
    std::string unsupported = lines_of(parsed.unsupported);
    made = new tombola_params{std::move(parsed), std::move(warnings), std::move(unsupported)};
  });
}

void tombola_params_destroy(tombola_params* params) { delete params; }

tombola_code tombola_params_get(const tombola_params* params, tombola_params_summary* summary) {
  return serve([&] {
    const Params& ours = required("params", params).parsed.params;
    Output("summary", summary)
        .write({.n = ours.n,
                .beam_width = ours.beam_width,
                .max_tokens = ours.max_tokens.value_or(TOMBOLA_NOT_SET),
                .logprobs = ours.logprobs.value_or(TOMBOLA_NOT_SET),
                .warnings = params->warnings.c_str(),
                .unsupported = params->unsupported.c_str()});
  });
}

tombola_code tombola_params_json(const tombola_params* params, tombola_buffer** json) {
  return serve([&] {
    tombola_buffer*& made = cleared("json", json);
    made = new tombola_buffer{params_to_json(required("params", params).parsed.params)};
  });
}
