#include "tombola/parser.hpp"

#include <cmath>

#include "protocol/checker.hpp"
#include "protocol/enum_names.hpp"
#include "protocol/failure.hpp"
#include "protocol/reading.hpp"

namespace tombola {
namespace {

using json::Value;

void apply_caps(const Caps& caps, ParsedParams& parsed) {
  const auto check = [](std::string_view name, std::int32_t value,
                        std::optional<std::int32_t> cap) {
    // As a count of logprobs, -1 is all of them.
    if (cap && (value > *cap || value < 0)) {
      json::refuse(name, "is above this host's cap of " + std::to_string(*cap));
    }
  };
  Params& params = parsed.params;
  check("n", params.n, caps.n);
  check("beam_width", params.beam_width, caps.beam_width);
  check("logprobs", params.logprobs.value_or(0), caps.logprobs);
  check("logprob_token_ids", static_cast<std::int32_t>(params.logprob_token_ids.size()),
        caps.logprobs);
  if (caps.max_tokens && params.host_decides_end) {
    json::refuse("host_decides_end", "would lift this host's cap on max_tokens");
  }
  check("min_tokens", params.min_tokens, caps.max_tokens);
  if (!caps.max_tokens || (params.max_tokens && params.max_tokens <= caps.max_tokens)) return;
  if (params.max_tokens) {
    parsed.warnings.push_back("max_tokens is lowered to this host's cap of " +
                              std::to_string(*caps.max_tokens));
  }
  params.max_tokens = caps.max_tokens;
}

Status check_options(const ParserOptions& options) {
  Checker check;
  check.require(!spelling(options.dialect).empty(), "dialect", "is unknown");
  check.range("caps.n", options.caps.n.value_or(1), {.low = 1});
  check.range("caps.beam_width", options.caps.beam_width.value_or(1), {.low = 1});
  check.range("caps.logprobs", options.caps.logprobs.value_or(0), {.low = 0});
  check.range("caps.max_tokens", options.caps.max_tokens.value_or(1), {.low = 1});
  Status status = std::move(check).status();
  return status.ok() && options.vocabulary ? validate(*options.vocabulary) : status;
}

template <class Read>
auto refusing(Read read) noexcept {
  return guarded([&]() -> Result<decltype(read())> {
    try {
      return read();
    } catch (const json::Refusal& refusal) {
      return refusal.status();
    }
  });
}

struct ToJson {
  Value operator()(const auto& plain) const { return plain; }
  Value operator()(const NamedEnum auto& value) const { return spelling(value); }

  Value operator()(const TokenBias& entry) const {
    return Value::array({entry.token, std::isinf(entry.bias) ? Value(false) : Value(entry.bias)});
  }

  template <class T>
  Value operator()(const std::optional<T>& value) const {
    return value ? (*this)(*value) : Value();
  }

  template <class T>
  Value operator()(const std::vector<T>& items) const {
    Value list = Value::array();
    for (const T& item : items) list.push_back((*this)(item));
    return list;
  }
};

}  // namespace

ParsedParams json::params(const Value& body, const Value& host_defaults,
                          const ParserOptions& options, std::optional<std::size_t> prompt_size) {
  ParsedParams parsed = Reading(body, host_defaults, options, prompt_size).read_all();
  if (options.refuse_unsupported && !parsed.unsupported.empty()) {
    std::string keys;
    for (const std::string& key : parsed.unsupported) keys += (keys.empty() ? "" : ", ") + key;
    refuse(keys, "would change the output, and cannot be applied");
  }
  apply_caps(options.caps, parsed);
  if (options.vocabulary) {
    const Status status = validate(parsed.params, *options.vocabulary);
    if (!status.ok()) throw Refusal(status.message);
  }
  parsed.idle = warnings_for(parsed.params);
  return parsed;
}

struct Parser::State {
  ParserOptions options;
  Value defaults = Value::object();
};

Result<Parser> Parser::create(ParserOptions options) {
  if (Status status = check_options(options); !status.ok()) return status;
  return refusing([&] {
    const auto state = std::make_shared<State>(State{std::move(options)});
    if (state->options.defaults.empty()) return Parser(state);
    try {
      state->defaults = json::parse_body(state->options.defaults);
      // A misspelt default would otherwise be a warning on every request.
      const ParsedParams alone =
          json::Reading(Value::object(), state->defaults, state->options, 0).read_all();
      if (!alone.warnings.empty()) throw json::Refusal(alone.warnings.front());
      json::params(Value::object(), state->defaults, state->options, 0);
    } catch (const json::Refusal& refusal) {
      json::refuse("defaults:", refusal.what());
    }
    return Parser(state);
  });
}

Result<ParsedParams> Parser::parse(std::string_view json,
                                   std::optional<std::size_t> prompt_size) const {
  return refusing([&] {
    return json::params(json::parse_body(json), state_->defaults, state_->options, prompt_size);
  });
}

Result<ParsedParams> parse_params(std::string_view json) {
  return refusing([&] { return json::params(json::parse_body(json), Value::object(), {}, {}); });
}

std::string params_to_json(const Params& params) {
  Value object = Value::object();
  for (const Parameter& parameter : parameters()) {
    const std::string name(parameter.name);
    const std::size_t dot = name.find('.');
    Value& holder = dot == std::string::npos ? object : object[name.substr(0, dot)];
    holder[name.substr(dot + 1)] = parameter.visit(ToJson{}, params);
  }
  return object.dump(-1, ' ', false, Value::error_handler_t::replace);
}

}  // namespace tombola
