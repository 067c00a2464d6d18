#pragma once

// Reading one key of a body into one field of `Params`.

#include "protocol/json.hpp"
#include "protocol/parameters.hpp"

namespace tombola::json {

/// Uses the reader of the parameter's row, or else goes by the type of its field.
void read_parameter(const Parameter& parameter, const Given& given, ParsedParams& parsed);

/// A bias, which is negative infinity for a ban.
float bias(const Value& value, std::string_view field);

/// A list of ids, or a string of them with commas between.
std::vector<Token> token_list(const Value& value, std::string_view field);

// The readers that rows of the table name.

void read_samplers(const Given& given, ParsedParams& parsed);
void read_top_n_sigma(const Given& given, ParsedParams& parsed);
void read_dry_window(const Given& given, ParsedParams& parsed);
void read_breakers(const Given& given, ParsedParams& parsed);
void read_early_stopping(const Given& given, ParsedParams& parsed);
void read_max_tokens(const Given& given, ParsedParams& parsed);
void read_thinking_budget(const Given& given, ParsedParams& parsed);
void read_stop(const Given& given, ParsedParams& parsed);
void read_logprobs_mode(const Given& given, ParsedParams& parsed);

}  // namespace tombola::json
